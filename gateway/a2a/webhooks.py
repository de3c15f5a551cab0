"""A task's webhooks: checking and keeping them, and the activities that push to them."""

import asyncio
import json
import re
from contextlib import aclosing, suppress
from hashlib import sha256

import httpx2
import structlog
from a2a.types import StreamResponse, TaskPushNotificationConfig
from a2a.utils.errors import InvalidParamsError
from google.protobuf.json_format import MessageToDict, ParseDict
from sqlalchemy import Connection
from temporalio import activity
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory, WorkflowAlreadyStartedError

from ...capabilities.a2a import webhook_rows
from ...capabilities.a2a.task_rows import TaskRow
from ...capabilities.a2a.webhook_rows import Webhook
from ...client.errors import calling_temporal
from ...client.screening import Forbidden, ScreenedTransport
from ...protocol.wire import Json
from .artifacts import file_artifacts
from .progress import Progress
from .settings import A2aSettings
from .signing import Signer
from .task_updates import task_of
from .tasks import LOOK_SECONDS, Tasks
from .workflows import AWAIT_NEWS, DELIVER, PUSH_WORKFLOW, Push

PER_TASK = 10
_SECONDS = 15
_FIELD = re.compile(r"[ -~]{0,8000}")

_log = structlog.get_logger(__name__)


def key_of(*names: str) -> str:
    return sha256(json.dumps(names).encode()).hexdigest()[:32]


async def post(url: str, body: bytes, headers: dict[str, str], settings: A2aSettings) -> int:
    """Returns the status. A bare transport follows no redirect and logs no URL."""
    extensions = {"timeout": {"connect": _SECONDS / 3}}
    request = httpx2.Request("POST", url, content=body, headers=headers, extensions=extensions)
    async with asyncio.timeout(_SECONDS), ScreenedTransport(settings.screen) as transport:
        response = await transport.handle_async_request(request)
        await response.aclose()
        return response.status_code


def _shown(webhook: Webhook) -> TaskPushNotificationConfig:
    config = ParseDict(webhook.body, TaskPushNotificationConfig(task_id=webhook.task_id))
    if config.HasField("authentication"):
        config.authentication.credentials = ""
    return config


class Webhooks:
    def __init__(self, tasks: Tasks, settings: A2aSettings, signer: Signer) -> None:
        self._tasks = tasks
        self._settings = settings
        self._signer = signer
        self.task_queue = f"{tasks.wakeful.task_queue}-a2a"

    async def checked(self, config: TaskPushNotificationConfig) -> Json:
        """What `add` takes. It is checked first, so that a message with a bad webhook starts nothing."""
        url, given = config.url.strip(), config.authentication
        headers = {
            "token": config.token.strip(),
            "scheme": given.scheme.strip(),
            "credentials": given.credentials.strip(),
        }
        for name, value in (headers | {"id": config.id, "url": url}).items():
            if not _FIELD.fullmatch(value):
                raise InvalidParamsError(f"The webhook's {name} must be one line of ASCII, up to 8000 long.")
        try:
            await self._settings.screen.addresses(url)
        except Forbidden as error:
            raise InvalidParamsError(f"The webhook's url is refused: {error}.") from None
        except OSError:
            raise InvalidParamsError("The webhook's url is refused: its host is not known.") from None
        body: Json = {"id": config.id or key_of(url), "url": url, "token": headers.pop("token")}
        return body | ({"authentication": headers} if headers["scheme"] else {})

    async def add(self, task: TaskRow, body: Json) -> TaskPushNotificationConfig:
        key = key_of(body["id"])

        def put(connection: Connection) -> Webhook:
            if sum(each.key != key for each in webhook_rows.of_task(connection, task.id)) >= PER_TASK:
                raise InvalidParamsError(f"A task has at most {PER_TASK} webhooks. Delete one.")
            return webhook_rows.put(connection, task, key, body)

        webhook = await (await self._tasks.store()).database.write(put)
        with suppress(WorkflowAlreadyStartedError), calling_temporal(task.chat_id):
            await self._tasks.wakeful.temporal.start_workflow(
                PUSH_WORKFLOW,
                Push(task=task.id, delivery=webhook.delivery).wire(),
                id=f"wakeful-push-{task.id}-{webhook.delivery}",
                task_queue=self.task_queue,
                id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
            )
        return _shown(webhook)

    async def of(self, task: TaskRow) -> list[TaskPushNotificationConfig]:
        store = await self._tasks.store()
        return [_shown(each) for each in await store.read(lambda c: webhook_rows.of_task(c, task.id))]

    async def remove(self, task: TaskRow, id: str) -> None:
        await (await self._tasks.store()).database.write(
            lambda c: webhook_rows.remove(c, task.id, key_of(id))
        )

    @activity.defn(name=AWAIT_NEWS)
    async def await_news(self, input: Json) -> str | None:
        """Fails while there is none. Retries add nothing to history, and let another gateway take over."""
        push = Push.model_validate(input)
        if (found := await self._find(push)) is None:
            return None
        _, task = found
        if task.mark == push.told:
            with suppress(TimeoutError):
                async with asyncio.timeout(LOOK_SECONDS), aclosing(self._tasks.follow(task)) as changes:
                    async for _ in changes:
                        if task.mark != push.told:
                            break
        if task.mark == push.told:
            raise ApplicationError("The task has not changed.", category=ApplicationErrorCategory.BENIGN)
        return task.mark

    @activity.defn(name=DELIVER)
    async def deliver(self, input: Json) -> str | None:
        """Sends the task as it is now, so a retry never brings a state that has passed."""
        if (found := await self._find(Push.model_validate(input))) is None:
            return None
        webhook, task = found
        if webhook.pushed != task.mark:
            if why := await self._send(webhook, task):
                _log.warning("push refused, and not retried", task=task.row.id, why=why)
            store = await self._tasks.store()
            await store.database.write(lambda c: webhook_rows.mark_pushed(c, webhook, task.mark))
        return task.mark

    async def _find(self, push: Push) -> tuple[Webhook, Progress] | None:
        store = await self._tasks.store()
        for webhook in await store.read(lambda c: webhook_rows.of_task(c, push.task)):
            if webhook.delivery == push.delivery and (row := await self._tasks.row(push.task)):
                return webhook, await self._tasks.look(row)
        return None

    async def _send(self, webhook: Webhook, task: Progress) -> str | None:
        """Returns why it was refused for good, if it was, and raises if another try may do better."""
        config = ParseDict(webhook.body, TaskPushNotificationConfig())
        files = await file_artifacts(self._tasks, task, raw=False)
        body = json.dumps(MessageToDict(StreamResponse(task=task_of(task, files)))).encode()
        id = key_of(webhook.delivery, task.mark, "" if task.final else str(task.at))
        signature = await self._signer.sign(body, url=config.url, task_id=task.row.id, id=id)
        given = config.authentication
        headers = {
            "Content-Type": "application/a2a+json",
            "Authorization": f"{given.scheme} {given.credentials}"
            if given.credentials
            else f"Bearer {signature}",
            "Wakeful-Signature": signature,
        } | ({"X-A2A-Notification-Token": config.token} if config.token else {})
        try:
            status = await post(config.url, body, headers, self._settings)
        except Forbidden as error:
            return str(error)
        except (httpx2.HTTPError, OSError) as error:
            # Only its type: its message, and its cause, could quote a header or the URL into history.
            raise ApplicationError(f"The webhook cannot be reached: {type(error).__name__}.") from None
        if status >= 500 or status in (408, 425, 429):
            raise ApplicationError(f"The webhook answered {status}.")
        return None if 200 <= status < 300 else f"it answered {status}"
