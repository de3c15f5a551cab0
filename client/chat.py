"""A handle on one chat: prompts, controls, and what it has stored."""

import asyncio
import copy
import json
import re
import secrets
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from datetime import timedelta
from typing import Any, TypeVar, Unpack, get_args, overload

from pydantic import JsonValue, TypeAdapter, ValidationError
from temporalio.client import WorkflowFailureError

from ..protocol import limits
from ..protocol.acts import Act, Actor, Signature
from ..protocol.controls import Abort, Answer, ById, ByIds, Decision, Dismiss, HandOff, Remind, Rewind
from ..protocol.events import Event
from ..protocol.files import SHA256, File
from ..protocol.jobs import CHAT_WORKFLOW
from ..protocol.prompts import Reply
from ..protocol.receipts import Receipt
from ..protocol.start import Start
from ..protocol.status import AttentionKind, State, Status
from ..protocol.transcript import Branch, Entry
from ..protocol.wire import Json, clip, explain, json_size
from ..store.errors import StoreError
from . import attention
from .arguments import (
    AlarmFields,
    Content,
    PromptFields,
    Seconds,
    SettingFields,
    StartFields,
    to_alarm,
    to_change,
    to_prompt,
)
from .asking import Asking, send_signal
from .bounds import bounded, content_size, within_payload
from .changes import Changes, is_in_a_step_or_call
from .connection import Connection
from .errors import (
    ChatNotFound,
    InvalidInput,
    NoOutput,
    NoWorker,
    Unanswered,
    calling_temporal,
    checking,
    not_in_store,
)
from .receipts import receipt_for, refusal_of
from .status import status_of

T = TypeVar("T")

_MOST_ACTS = 1_000


class Chat:
    """A handle on one chat, from `Wakeful.chat`.

    It holds no state, so any number of processes can share a chat.
    """

    def __init__(self, connection: Connection, id: str, start: StartFields) -> None:
        with checking("chat id"):
            self.id = ById(id=id).id
        fields: Json = dict(start)
        if (prompt := start.get("prompt")) is not None:
            # With an id, it does not run again when this handle resumes the chat.
            fields["prompt"] = first = to_prompt(prompt, {})
            first.id = first.id or secrets.token_hex(10)
        with checking("start fields"):
            self._start = within_payload(Start.model_validate(bounded(fields)).wire())
        self._connection = connection
        self._handle = connection.temporal.get_workflow_handle(self.id)
        self._by: Actor | None = None

    def __repr__(self) -> str:
        return f"Chat({self.id!r})"

    def by(self, who: str | Actor | None) -> "Chat":
        """Return a handle on the same chat that records, in `acts`, all that it does as done by `who`."""
        signed = copy.copy(self)
        with checking("actor"):
            signed._by = None if who is None else Actor.model_validate(who)
        return signed

    async def send(
        self, content: Content, *, rewind_to: int | None = None, **fields: Unpack[PromptFields]
    ) -> str:
        """Queue a prompt, starting the chat if need be, and return its id once Temporal has it.

        `id`, `sender`, `properties` and `output_schema` are the fields of `Prompt`. `rewind_to` first
        rewinds the chat to the end of that turn, as for an edited message.
        """
        if rewind_to is None:
            return await self._prompt("prompt", content, fields)
        with checking("rewind"):
            rewind = Rewind(turn=rewind_to).wire()
        id, prompt = await self._outgoing(content, fields)
        await self._signal("rewind", rewind | {"then": prompt}, start=True)
        return id

    async def steer(self, content: Content | None = None, **fields: Unpack[PromptFields]) -> str:
        """Send a prompt that joins the running turn before its next step, and return its id.

        With only `id` and no content, the queued prompt with that id joins the turn.
        """
        if content is None and (id := fields.get("id")):
            await self._signal("steer", {"id": id})
            return id
        return await self._prompt("steer", content or "", fields)

    async def steer_queued(self, *prompt_ids: str) -> None:
        """Have several queued prompts join the running turn, all at the same step."""
        with checking("prompt ids"):
            ids = ByIds(ids=list(prompt_ids))
        await self._signal("steer", ids.wire())

    async def notify(self, content: Content, **fields: Unpack[PromptFields]) -> str:
        """Send news from a system, not from a person, and return its id.

        It joins a running turn as `steer` does.
        """
        return await self._prompt("notify", content, fields)

    @overload
    async def ask(
        self, content: Content, *, output: None = None, **fields: Unpack[PromptFields]
    ) -> Reply: ...

    @overload
    async def ask(self, content: Content, *, output: type[T], **fields: Unpack[PromptFields]) -> T: ...

    async def ask(
        self, content: Content, *, output: type[Any] | None = None, **fields: Unpack[PromptFields]
    ) -> Any:
        """Queue a prompt and wait for its `Reply`, however long that takes.

        With `output`, it returns a validated object of that type instead, or raises `NoOutput`. The other
        keywords are the fields of `Prompt`.
        """
        adapter = None if output is None else TypeAdapter(output)
        if adapter is not None:
            fields["output_schema"] = adapter.json_schema()
        id, prompt = await self._outgoing(content, fields)
        if self._by:  # Only a signal can say who sent it.
            await self._signal("prompt", prompt, start=True)
        reply = await self._reply(id, None if self._by else prompt)
        if adapter is None:
            return reply
        if reply.outcome != "completed":
            raise NoOutput(f"The turn ended as {reply.outcome}: {reply.error and reply.error.message}", reply)
        try:
            return adapter.validate_json(json.dumps(reply.output))  # A strict type takes a date only as JSON.
        except ValidationError as error:
            raise NoOutput(f"The reply does not fit the output type: {explain(error)}.", reply) from None

    async def reply(self, prompt_id: str) -> Reply:
        """Wait for the reply to a prompt that was sent earlier."""
        return await self._reply(prompt_id, None)

    async def remind(self, key: str, content: Content) -> None:
        """Show the model this content at the next step, in place of any waiting reminder with that key."""
        _, prompt = await self._outgoing(content, {})
        with checking("reminder"):
            remind = Remind(key=key, content=prompt["content"])
        await self._signal("remind", remind.wire(), start=True)

    async def withdraw(self, prompt_id: str) -> None:
        """Take a prompt out of the queue, so that it never runs. Its outcome is `withdrawn`."""
        await self._signal("withdraw", prompt_id)

    async def abort(
        self,
        prompt_id: str | None = None,
        *,
        reason: str | None = None,
        force: bool = False,
        jobs: bool = False,
    ) -> None:
        """End the running turn, or only the given prompt.

        `force` does not wait for its calls to stop. `jobs` also cancels the jobs that the turn began.
        """
        with checking("abort"):
            abort = Abort(prompt_id=prompt_id, reason=reason, force=force, jobs=jobs)
        await self._signal("abort", abort.wire())

    async def pause(self) -> None:
        """Hold the chat before its next step, until `resume`. Running calls go on, and input still queues."""
        await self._signal("pause", start=True)

    async def resume(self) -> None:
        """Lift a pause, or else carry on the turn that last failed or was aborted."""
        await self._signal("resume")

    async def retry(self) -> None:
        """Take up at once the work that failed, or that a budget held up, with any alarms that it dropped."""
        await self._signal("retry")

    async def dismiss(self, kind: AttentionKind | None = None, *, id: str | None = None) -> None:
        """Clear the chat's attention, or only that of one kind or id. A closed chat stays closed.

        An approval or a question of an open chat stays until it is decided or answered.
        """
        with checking("dismissal"):
            which = Dismiss.model_validate({"kind": kind, "id": id})
        await attention.dismiss(
            self._connection, self.id, which, self._by, lambda: self._signal("dismiss", which.wire())
        )

    async def set_alarm(self, **fields: Unpack[AlarmFields]) -> str:
        """Wake the chat later, and return the alarm's id.

        Give one of `at` or `in_seconds` to wake it once, or `every` or `cron` to repeat, with an optional
        `until`. The model is told `message`. An alarm with the same `id` is replaced. `tz` is the IANA zone
        of `cron`, by default UTC, and of a time with no offset.
        """
        alarm = to_alarm(fields)
        await self._signal("set_alarm", alarm.wire(), start=True)
        return str(alarm.id)

    async def cancel_alarm(self, alarm_id: str) -> None:
        """Cancel one of the chat's alarms."""
        await self._signal("cancel_alarm", alarm_id)

    async def decide(
        self,
        call_id: str,
        approve: bool,
        *,
        reason: str | None = None,
        arguments: Json | None = None,
        by: str | None = None,
        approver: bool = False,
        wait: Seconds = 0,
    ) -> Receipt:
        """Approve or deny a call that waits for approval.

        Args:
            arguments: Arguments for the call, in place of those that the model gave.
            by: The id of whoever decides.
            approver: Your word that `by` is an approver, for a tool that needs one.
            wait: How long to wait for a worker to say which decision stands, in seconds or as a timedelta.
                If none does in that time, the receipt is `pending`.
        """
        fields = {"call_id": call_id, "approve": approve, "reason": reason, "arguments": arguments}
        fields |= {"by": self._by.id if self._by else by, "approver": approver or None}
        with checking("decision"):
            decision = Decision.model_validate(bounded(fields))
            signal = within_payload(decision.wire())
            if wait:
                decision.check_size()
        with suppress(StoreError):
            if wait and (why := await refusal_of(await self._connection.store(), self.id, decision)):
                raise InvalidInput(f"Nothing changed: {why}.")
        return await receipt_for(self._connection, self.id, decision, self._signal("decide", signal), wait)

    async def answer(
        self, question_id: str, content: str, *, by: str | None = None, wait: Seconds = 30
    ) -> Receipt:
        """Answer a question that the chat has asked.

        `by` is the id of whoever answers. The receipt says which answer stands, or is `pending` if no worker
        says so within `wait`, which is seconds or a timedelta.
        """
        by = self._by.id if self._by else by
        with checking("answer"):
            answer = Answer.model_validate(bounded({"id": question_id, "content": content, "by": by}))
        return await receipt_for(
            self._connection, self.id, answer, self._signal("answer", answer.wire()), wait
        )

    async def rewind(self, turn: int, *, state: bool = False) -> None:
        """Go on from the end of an earlier turn, with its files. The later turns stay readable.

        `state` also puts the chat's own memory and skill state back. A caller's stays as it is.
        """
        with checking("rewind"):
            rewind = Rewind(turn=turn, state=state or None)
        await self._signal("rewind", rewind.wire())

    async def branches(self) -> list[Branch]:
        """List the lines of turns that rewinds have made, oldest first.

        A chat that was never rewound has one.
        """
        from ..store.chat import branches
        from ..store.chat.transaction import read_row

        store = await self._connection.store_of(self.id)
        found = await store.read(lambda c: (row := read_row(c, self.id)) and branches.listed(c, row))
        if found is None:
            raise not_in_store(self.id, store.database.name)
        return found

    async def switch_branch(self, number: int) -> None:
        """Go on from the end of that branch. It is a rewind to the branch's last turn."""
        known = {each.number: each for each in await self.branches()}
        if number not in known:
            raise InvalidInput(
                f"There is no branch {number}. The chat has: {', '.join(map(str, known)) or 'none'}."
            )
        # Also if it seems current: the store may not show a rewind that has just been sent.
        await self.rewind(known[number].last_turn)

    async def hand_off(self, agent: str) -> None:
        """Give the chat to another agent, by name, which takes the next step. All else of the chat stays."""
        with checking("handoff"):
            hand_off = HandOff(agent=agent)
        await self._signal("hand_off", hand_off.wire(), start=await self.exists())

    async def configure(self, **settings: Unpack[SettingFields]) -> None:
        """Change the chat's settings from the next turn on. One that is left out keeps its value.

        `model` is a model's id, `instructions` is added to the agent's own, and `skills` names those that are
        on. `context` is documents or JSON that the model sees, merged by name, where None removes one.
        `metadata` is for tools and hooks. `idle_timeout` closes a chat that has had nothing pending for that
        long. `tz` is an IANA zone. The `max_` settings take the place of the agent's `Limits`.
        """
        change = to_change(settings)
        with checking("settings"):
            within_payload(change)
        await self._signal("configure", change, start=True)

    async def close(self) -> None:
        """End the workflow, and wait until it has ended. The next prompt resumes the transcript."""
        with suppress(ChatNotFound, WorkflowFailureError), calling_temporal(self.id):
            run = self._connection.temporal.get_workflow_handle(
                self.id, run_id=(await self._handle.describe()).run_id
            )
            await self._handle.signal("close", args=self._signed())
            while True:
                try:
                    await self._connection.answered(run.result())
                    return
                except Unanswered:
                    await self.status()  # Closing may take long. It is waited for while a worker answers.

    async def delete(self) -> None:
        """Close the chat and delete its content from the store, but for what its forks still need."""
        from ..admin.removal import delete_chat

        store = await self._connection.store_of(self.id)
        if not await self.exists():
            raise not_in_store(self.id, store.database.name)
        await self.close()
        await store.database.write(lambda connection: delete_chat(connection, self.id))

    async def exists(self) -> bool:
        """Whether the chat has been started, and not deleted.

        A closed one exists: its next prompt resumes it.
        """
        from ..store.chat import listing

        with suppress(ChatNotFound), calling_temporal(self.id):
            # Temporal knows of a new chat before the store does, and remembers a deleted one for longer.
            if (described := await self._handle.describe()).close_time is None:
                return described.workflow_type == CHAT_WORKFLOW
        store = await self._connection.store()
        return await store.read(lambda connection: listing.one(connection, self.id)) is not None

    async def status(self) -> Status:
        """Ask a worker what the chat is doing and what it waits for."""
        return await status_of(self._connection, self.id)

    async def wait_for(self, *states: State, timeout: Seconds | None = None) -> Status:
        """Wait until the chat is in one of these states, and return its status.

        Raises `TimeoutError` after `timeout`, which is seconds or a timedelta, and `ChatNotFound` if the chat
        closes first.
        """
        if not states or not set(states) <= set(get_args(State)):
            raise InvalidInput(f"Give one or more of the states {', '.join(get_args(State))}.")
        status, changes = None, Changes(self._connection, self.id)
        seconds = timeout.total_seconds() if isinstance(timeout, timedelta) else timeout
        try:
            async with asyncio.timeout(seconds):
                while (status := await self.status()).state not in states:
                    if status.state == "closed":
                        raise ChatNotFound(f'Chat "{self.id}" closed before it was {" or ".join(states)}.')
                    # Until its steps and calls are over, only a pause can change the state of a running chat.
                    runs_on = status.state == "running" and "paused" not in states
                    with calling_temporal(self.id):
                        await changes.next(unless=is_in_a_step_or_call if runs_on else None)
        except TimeoutError:
            found = status.state if status else "not answering"
            raise TimeoutError(f'Chat "{self.id}" is {found}, not {" or ".join(states)}.') from None
        return status

    async def wait_until_idle(self, timeout: Seconds | None = None) -> Status:
        """Wait until nothing is queued or running. The chat may still sleep until an alarm."""
        return await self.wait_for("idle", "sleeping", "closed", timeout=timeout)

    async def events(self, after: int | None = None, *, live: bool = True) -> AsyncGenerator[Event]:
        """Yield the stored events after the cursor `after` and then, if `live`, new ones as they come.

        Raises `CursorError` if the cursor has been pruned, or is not this chat's.
        """
        store = await self._connection.store_of(self.id)
        async with aclosing(store.feed.follow(self.id, after, live=live)) as events:
            async for event in events:
                yield event

    async def cursor(self) -> int:
        """The cursor of the latest event, from which `events` gives only what is new."""
        from ..store.events import event_log

        store = await self._connection.store_of(self.id)
        return await store.read(lambda connection: event_log.latest_cursor(connection, self.id))

    async def transcript(
        self, *, turn: int | None = None, before: str | None = None, limit: int | None = None
    ) -> list[Entry]:
        """Read the transcript's entries, oldest first.

        `limit` keeps only the last so many. `before` stops short of the entry with that id, and `turn` stops
        at the end of that turn, even one that a rewind has left behind.
        """
        from ..store.chat import reading

        store = await self._connection.store_of(self.id)
        with checking("transcript page"):
            entries = await store.read(lambda c: reading.transcript(c, self.id, turn, before, limit))
        if entries is None:
            raise not_in_store(self.id, store.database.name)
        return entries

    async def files(self) -> list[File]:
        """List the files in the transcript that were attached or shared, oldest first."""
        from ..store.chat import reading

        store = await self._connection.store_of(self.id)
        return await store.read(lambda connection: reading.files_in(connection, self.id))

    async def download(self, file: File | str) -> bytes:
        """Return a file's bytes. Give the `File`, its `sha256`, or a name, for the latest of that name."""
        from ..store.chat import reading

        if isinstance(file, str) and not re.fullmatch(SHA256, file):
            file = {each.name: each for each in await self.files()}.get(file, file)
        store, id = await self._connection.store_of(self.id), file if isinstance(file, str) else file.sha256
        try:
            return await store.read(lambda connection: reading.file(connection, self.id, id))
        except KeyError:
            raise InvalidInput(f'Chat "{self.id}" has no file "{clip(id, 200)}". List its files.') from None

    async def acts(self, *, before: int | None = None, limit: int = 100) -> list[Act]:
        """Who did what to the chat, oldest first: the last `limit` acts before the cursor `before`."""
        from ..store.chat import acts
        from ..store.chat.transaction import read_row

        if not 1 <= limit <= _MOST_ACTS or not 0 <= (before or 0) <= 2**53:
            raise InvalidInput(f"limit must be 1 to {_MOST_ACTS}, and before the cursor of an act.")
        store = await self._connection.store_of(self.id)
        found = await store.read(lambda c: read_row(c, self.id) and acts.page(c, self.id, limit, before))
        if found is None:
            raise not_in_store(self.id, store.database.name)
        return found

    async def context(self) -> Json:
        """The documents and objects that are bound to the chat, by name. `configure` adds and removes."""
        from . import lookups

        with suppress(ChatNotFound, NoWorker):
            await self.status()  # A query is answered after the signals before it, such as a `configure`.
        store = await self._connection.store_of(self.id)
        return (await store.read(lambda connection: lookups.settings_of(connection, self.id))).context or {}

    async def skill_state(self, skill: str) -> Json:
        """What a skill has saved in `ctx.state` for this chat or, failing that, for its caller."""
        from . import lookups

        store = await self._connection.store_of(self.id)
        return await store.read(lambda connection: lookups.state_of(connection, self.id, skill))

    async def visible_to(self, caller: JsonValue) -> bool:
        """Whether the chat is that caller's, or has no caller. False if there is no such chat."""
        from . import lookups

        store = await self._connection.store()
        found = await store.read(lambda connection: lookups.visible_to(connection, self.id, caller))
        if found is None and await self.exists():
            with suppress(ChatNotFound, NoWorker):
                await self.status()  # It has just been started, and answers once the store knows its caller.
            found = await store.read(lambda connection: lookups.visible_to(connection, self.id, caller))
        return bool(found)

    async def _signal(self, name: str, *args: Any, start: bool = False) -> None:
        with calling_temporal(self.id):
            await send_signal(
                self._connection, self.id, self._start if start else None, name, *self._signed(*args)
            )

    def _signed(self, *args: Any) -> list[Any]:
        return [args[0] if args else None, Signature(by=self._by).wire()] if self._by else list(args)

    async def _prompt(self, signal: str, content: Content, fields: PromptFields) -> str:
        id, prompt = await self._outgoing(content, fields)
        await self._signal(signal, prompt, start=True)
        return id

    async def _outgoing(self, content: Content, fields: PromptFields) -> tuple[str, Json]:
        prompt = to_prompt(content, fields)
        id = prompt.id = prompt.id or secrets.token_hex(10)
        if content_size(prompt.content) > limits.PROMPT_BYTES:
            raise InvalidInput("The prompt is over 30 MB, which no model takes. Split it.")
        if json_size(prompt.content) > limits.SIGNAL_BYTES:
            from ..store.chat.blobs import Blob
            from ..store.chat.packing import put_packed

            store, blob = await self._connection.store_of(self.id), Blob.of(self.id, prompt.content)
            await store.database.write(lambda connection: put_packed(connection, blob))
            prompt.content = [{"type": "stored", "id": blob.id}]
        with checking("prompt"):
            return id, within_payload(prompt.wire())

    async def _reply(self, id: str, prompt: Json | None) -> Reply:
        with calling_temporal(self.id):
            reply = await Asking(self._connection, self.id, self._start, id, prompt).reply()
        if not reply.truncated:
            return reply
        from ..store.chat import outcomes

        store = await self._connection.store_of(self.id)
        return (await store.read(lambda connection: outcomes.replies(connection, self.id, [id]))).get(
            id, reply
        )
