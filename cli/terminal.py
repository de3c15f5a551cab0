"""A chat on a terminal: the line being typed stays below the answer as it streams."""

import asyncio
import re
import secrets
from collections.abc import Awaitable, Callable
from contextlib import aclosing, suppress
from functools import partial

from prompt_toolkit import ANSI, PromptSession
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.patch_stdout import patch_stdout
from rich.console import Console

from ..client import Chat, ChatNotFound, WakefulError
from ..protocol import Approval, Event, Question, Receipt, Status
from .options import user_name
from .output import console, safe
from .running import first_of
from .screen import Screen, markdown
from .transcripts import print_entries
from .wording import approval_line, question_line

_RECENT_ENTRIES = 8
_YES = re.compile(r"y|yes", re.IGNORECASE)
_NO = re.compile(r"(?:n|no)(?:[\s,:]+(.*))?", re.IGNORECASE | re.DOTALL)
_ANSWER = re.compile(r"/answer(?:\s+(.*))?", re.IGNORECASE | re.DOTALL)
_RECEIPT_SECONDS = 5
_ASKS = ("approval_requested", "question_asked")
# An abort, a rewind or a job's end takes approvals away with no decision, so the status is asked.
_MAY_CHANGE_WHAT_WAITS = (
    "approval_decided",
    "question_ended",
    "turn_ended",
    "job_ended",
    "prompt_queued",
    "prompt_dropped",
)


def _add_line(event: KeyPressEvent) -> None:
    event.current_buffer.insert_text("\n")


class Terminal:
    def __init__(self, chat: Chat) -> None:
        self._chat = chat
        self._screen = Screen(console(), chat.id)
        self._actions = asyncio.Queue[Callable[[], Awaitable[object]]]()
        self._approvals: list[Approval] = []
        self._questions: list[Question] = []
        self._in_turn = self._paused = self._thinking = self._told_how_to_leave = False
        keys = KeyBindings()
        keys.add("enter")(self._on_enter)
        keys.add("escape", "enter")(_add_line)
        keys.add("c-c")(self._on_interrupt)
        self._session = PromptSession[str](self._above_input, key_bindings=keys, erase_when_done=True)

    async def run(self) -> None:
        cursor = await self._chat.cursor()
        with suppress(ChatNotFound):
            print_entries(self._screen.console, await self._chat.transcript(limit=_RECENT_ENTRIES))
            status = await self._chat.status()
            self._in_turn = status.state == "running" or bool(status.approvals)
            self._paused = status.state == "paused"
            self._take_waiting(status, announce=True)
        self._screen.note("Typing during a turn steers it. Ctrl-C aborts it, and Ctrl-D leaves.")
        with patch_stdout(raw=True):
            await first_of(self._read(), self._act(), self._follow(cursor))

    async def _read(self) -> None:
        # One prompt lasts for the whole chat. Between two, Ctrl-C would be a signal and not a key.
        with suppress(EOFError):
            await self._session.prompt_async(handle_sigint=False, set_exception_handler=False)
        await self._actions.join()

    async def _act(self) -> None:
        while True:
            action = await self._actions.get()
            try:
                await action()
            except WakefulError as error:
                self._screen.note(str(error), "red")
            self._actions.task_done()

    async def _follow(self, cursor: int) -> None:
        async with aclosing(self._chat.events(cursor)) as events:
            async for event in events:
                self._screen.show(event)
                self._track(event)
                waits = self._approvals or self._questions
                if event.type in _ASKS or (waits and event.type in _MAY_CHANGE_WHAT_WAITS):
                    self._actions.put_nowait(self._refresh)
                self._session.app.invalidate()

    def _track(self, event: Event) -> None:
        self._thinking = event.type == "thinking_delta"
        if event.type in ("turn_started", "turn_ended"):
            self._in_turn = event.type == "turn_started"
        elif event.type == "state_changed" and event.state in ("idle", "sleeping", "closed"):
            self._in_turn = False
        elif event.type == "controlled" and event.signal in ("pause", "resume"):
            self._paused = event.signal == "pause"

    async def _refresh(self) -> None:
        self._take_waiting(await self._chat.status())

    def _take_waiting(self, status: Status, *, announce: bool = False) -> None:
        self._approvals, self._questions = status.approvals, status.questions
        for question in status.questions if announce else ():
            self._screen.note(f"{question.id} needs an answer: {question_line(question)}", "yellow")
        for approval in status.approvals if announce else ():
            self._screen.note(
                f"call {approval.call_id} needs approval: {approval_line(approval, self._chat.id)}", "yellow"
            )
        self._session.app.invalidate()

    def _above_input(self) -> ANSI:
        size = self._screen.console.size
        canvas = Console(
            width=size.width - 1, force_terminal=True, markup=False, emoji=False, highlight=False
        )
        with canvas.capture() as captured:
            if self._screen.draft.strip():
                canvas.print(markdown(self._screen.draft))
            if self._questions:
                canvas.print(question_line(self._questions[0]), style="bold yellow")
                canvas.print("/answer and your text answers it", style="yellow")
            if self._approvals:
                canvas.print(
                    f"Allow {safe(approval_line(self._approvals[0], self._chat.id))}", style="bold yellow"
                )
                canvas.print("y allows it; n denies it, and may go on with a reason", style="yellow")
            elif self._paused:
                canvas.print(f"paused until: wakeful resume {safe(self._chat.id)}", style="dim")
            elif self._in_turn or self._screen.own:
                canvas.print("thinking…" if self._thinking else "working…", style="dim")
        lines = captured.get().splitlines()[-max(1, size.height - 4) :]
        return ANSI("\n".join([*lines, "> "]))

    def _on_enter(self, event: KeyPressEvent) -> None:
        text = event.current_buffer.text.strip()
        event.current_buffer.reset(append_to_history=bool(text))
        self._told_how_to_leave = False
        if not text:
            return
        self._screen.console.print(f"> {safe(text)}", style="bold", soft_wrap=True)
        denial = _NO.fullmatch(text)
        if self._approvals and (denial or _YES.fullmatch(text)):
            call_id, reason = self._approvals.pop(0).call_id, denial[1] if denial else None
            decide = partial(self._chat.decide, call_id, denial is None, reason=reason)
            self._actions.put_nowait(lambda: self._settle(decide))
        elif not (answer := _ANSWER.fullmatch(text)):
            self._actions.put_nowait(lambda: self._say(text))
        elif self._questions and answer[1]:
            send = partial(self._chat.answer, self._questions.pop(0).id, answer[1])
            self._actions.put_nowait(lambda: self._settle(send))
        else:
            self._screen.note(
                "Put your answer after /answer." if self._questions else "No question waits.", "red"
            )

    async def _settle(self, send: Callable[..., Awaitable[Receipt]]) -> None:
        try:
            if (receipt := await send(by=user_name(), wait=_RECEIPT_SECONDS)).kind != "taken":
                self._screen.note(receipt.message, "yellow" if receipt.kind == "pending" else "red")
        finally:
            await self._refresh()

    async def _say(self, text: str) -> None:
        self._screen.own.add(id := secrets.token_hex(10))
        try:
            await self._chat.steer(text, id=id)
        except WakefulError:
            self._screen.own.discard(id)
            raise

    def _on_interrupt(self, event: KeyPressEvent) -> None:
        if self._in_turn:
            self._screen.note("Aborting. Ctrl-C again does not wait for its tools.")
            self._actions.put_nowait(self._chat.abort)
        elif self._screen.own:
            for id in self._screen.own:
                self._actions.put_nowait(lambda id=id: self._chat.abort(id))
        elif event.current_buffer.text:
            event.current_buffer.reset()
        elif self._told_how_to_leave:
            event.app.exit(result="")
        else:
            self._told_how_to_leave = True
            self._screen.note("No turn is running. Ctrl-C again, or Ctrl-D, leaves.")
