"""The activities that call an author's hooks outside a step."""

from contextlib import suppress

from temporalio import activity

from ..agents.agent import OWN
from ..protocol.content import text_of
from ..protocol.events import Warned
from ..protocol.status import Approval, JobResult
from ..protocol.transcript import Turn
from ..protocol.work import ChatRef, Happening, HooksRequest, HooksResult
from ..store import notices, outcomes
from ..store.errors import StoreError, Superseded
from ..store.transaction import ChatTransaction
from .attempts import key_in_run, log, this_attempt, try_again
from .call_results import job_content
from .roster import HOOK_OF
from .runtime import Runtime
from .scope import Scope


async def run_hooks(runtime: Runtime, request: HooksRequest) -> HooksResult:
    """The hooks between turns. A retry may call them again, but their effects are saved once."""
    profile = await runtime.cache.profile(request.chat)
    if (served := runtime.roster.served.get(profile.settings.agent or "")) is None:
        return HooksResult()
    attempt = this_attempt(key_in_run(request.number))
    if (saved := (await runtime.store.write(request.chat, attempt.claim)).result) is not None:
        return HooksResult.model_validate(saved)
    scope = Scope(runtime, served, request.chat, profile, request.turns)
    scope.head = request.head
    for happening in request.happenings:
        subject = await _subject(scope, happening)
        for skill in scope.skills:
            await scope.try_hook(skill, HOOK_OF[happening.kind], *subject)

    def save(tx: ChatTransaction) -> HooksResult:
        effects, refusal = scope.commit(tx)
        if refusal is not None:
            tx.emit(Warned(message=refusal))
        result = HooksResult(effects=effects, usage=scope.usage if scope.usage.total_tokens else None)
        attempt.save_result(tx, result.wire())
        return result

    return await runtime.store.write(request.chat, save)


async def _subject(scope: Scope, happening: Happening) -> list[object]:
    if (number := happening.turn) is not None:
        return [await scope.store.read(lambda c: outcomes.turn(c, scope.chat_id, number))]
    if (ended := happening.job) is not None:
        content = await scope.store.read(lambda c: job_content(c, scope.chat_id, ended))
        return [JobResult(job=ended.job, outcome=ended.outcome, text=text_of(content, "\n"))]
    return []


async def deliver(runtime: Runtime, chat: ChatRef) -> None:
    """Tell `on_reply` and `on_approval` of all that waits, oldest first. Temporal retries a failure."""
    profile, store = await runtime.cache.profile(chat), runtime.store
    if (served := runtime.roster.served.get(profile.settings.agent or "")) is None:
        raise try_again(
            runtime.roster.unknown(profile.settings.agent, runtime.settings.task_queue).message,
            "unknown_agent",
        )
    while notice := await store.read(lambda connection: notices.first(connection, chat.id)):
        cursor, body = notice
        if "turn" in body:
            name, subject = "on_reply", Turn.model_validate(body["turn"])
        else:
            name, subject = "on_approval", Approval.model_validate({"chat_id": chat.id} | body["approval"])
        scope = Scope(runtime, served, chat, profile, subject.number if isinstance(subject, Turn) else 0)
        scope.takes_effects = False
        try:
            if hook := getattr(served.agent, name):
                await scope.call_hook(OWN, hook, subject)
        except StoreError:
            raise
        except Exception as error:
            message = f"{name} failed, and will be tried again. {runtime.mask.error(error)}"
            log.warning(message)
            if activity.info().attempt == 1:
                with suppress(Superseded):
                    await store.write(chat, lambda tx, message=message: tx.emit(Warned(message=message)))
            delay = min(runtime.settings.retry_delay * 2 ** min(activity.info().attempt - 1, 20), 300)
            raise try_again(message, "hook_failed", delay) from None
        await store.database.write(
            lambda connection, cursor=cursor: notices.remove(connection, chat.id, cursor)
        )
        if scope.usage.total_tokens:
            with suppress(Superseded):
                await store.write(chat, scope.commit)
