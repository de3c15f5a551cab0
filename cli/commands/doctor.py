"""`wakeful doctor`: checks each thing that a chat needs, and says how to mend what is wrong."""

from collections.abc import Awaitable, Callable
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING

import typer

from ..output import AsJson, emit_json, say
from ..running import run

if TYPE_CHECKING:
    from ...client.connection import Connection


@dataclass
class Finding:
    check: str
    ok: bool
    detail: str


class _Checks:
    def __init__(self) -> None:
        from ...client.settings import Settings

        self.settings = Settings.load()
        self.findings: list[Finding] = []
        self.connection: Connection | None = None
        self.store_id: str | None = None

    async def all(self) -> list[Finding]:
        if not await self._check("keys", self._keys):
            self.settings = self.settings.model_copy(update={"encryption_keys": None})
        has_store = await self._check("store", self._store)
        if await self._check("server", self._server):
            await self._check("workers", self._workers)
            if has_store:
                await self._check("chats", self._chats)
        return self.findings

    async def _check(self, name: str, check: Callable[[], Awaitable[str]]) -> bool:
        from temporalio.service import RPCError

        from ...protocol.errors import WakefulError

        try:
            self.findings.append(Finding(name, True, await check()))
        except (WakefulError, RPCError) as error:
            self.findings.append(Finding(name, False, str(error)))
        return self.findings[-1].ok

    async def _keys(self) -> str:
        keys = self.settings.keyring()
        return f"{', '.join(keys.ids)}; the first one writes" if keys else "none, so nothing is encrypted"

    async def _store(self) -> str:
        from ...store.schema import REVISION
        from ...store.store import Store

        store = await Store.open(self.settings.db, migrate=False, keys=self.settings.keyring())
        await store.close()
        self.store_id = store.id
        return f"{store.database.name}, store {store.id}, schema {REVISION}"

    async def _server(self) -> str:
        from ...client.connection import Connection, connect_to_temporal

        temporal = await connect_to_temporal(self.settings)
        self.connection = Connection(temporal, self.settings, None)
        config = temporal.service_client.config
        return f'{config.target_host}, namespace "{temporal.namespace}"'

    async def _workers(self) -> str:
        assert self.connection is not None
        if not await self.connection.has_worker():
            raise self.connection.no_worker()
        return f'task queue "{self.settings.task_queue}" has been polled within the last minute or so'

    async def _chats(self) -> str:
        """A chat's memo is written by a worker, so it shows which store and key the workers have."""
        from ...protocol.jobs import CHAT_WORKFLOW
        from ...store.errors import WrongStore

        assert self.connection is not None
        running = f"WorkflowType = '{CHAT_WORKFLOW}' AND ExecutionStatus = 'Running'"
        async for chat in self.connection.temporal.list_workflows(running, limit=1_000):
            if chat.task_queue == self.settings.task_queue and (
                store := await chat.memo_value("store", None)
            ):
                if store != self.store_id:
                    raise WrongStore(
                        f'Chat "{chat.id}" is kept in store {store}, not {self.store_id}. '
                        "Set WAKEFUL_DB to the store that the workers use."
                    )
                return f'"{chat.id}" is kept in this store, and its history can be read'
        return "none is running"


def doctor(as_json: AsJson = False) -> None:
    """Check the keys, the store, the Temporal server and the workers. Exits with 1 if any is wrong."""

    async def body() -> list[Finding]:
        return await _Checks().all()

    findings = run(body())
    if as_json:
        emit_json([asdict(finding) for finding in findings])
    else:
        for finding in findings:
            say(f"{'ok' if finding.ok else 'FAIL':<5}{finding.check:<9}{finding.detail}")
    if not all(finding.ok for finding in findings):
        raise typer.Exit(1)


def register(root: typer.Typer) -> None:
    root.command(rich_help_panel="Set up")(doctor)
