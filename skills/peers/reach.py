"""Which chats an agent may write to."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from glob import escape

from ...agents import Context, ToolContext
from ...client import ChatNotFound, InvalidInput, Wakeful
from .deals import PERSON, Refused, digest

RECIPIENTS = 100
NEW = "new:"
STARTED_BY = "started_by"


def patterns(allow: Sequence[str]) -> list[str]:
    # A bare string would be read letter by letter, and its "*" would allow every chat.
    if isinstance(allow, str) or not all(isinstance(each, str) and each for each in allow):  # pyright: ignore[reportUnnecessaryIsInstance]
        raise TypeError('allow is a list of chat ids or patterns, as in allow=["team-*"].')
    return list(allow)


def matches(chat_id: str, allow: Sequence[str]) -> bool:
    return any(chat_id == each or fnmatchcase(chat_id, each) for each in allow)


def check_allowed(chat_id: str, allow: Sequence[str], ctx: Context | None = None) -> None:
    if not matches(chat_id, with_started(allow, ctx) if ctx else allow):
        raise Refused(f'You may not reach chat "{chat_id}". You may reach: {", ".join(allow) or "none"}.')


async def is_hidden(chat_id: str, ctx: Context | None) -> bool:
    """Whether it may be another caller's. No pattern in `allow` lets one caller's chat reach another's."""
    if ctx is None or ctx.caller is None or chat_id in (PERSON, ctx.chat_id):
        return False
    return not await ctx.client.chat(chat_id).visible_to(ctx.caller)


async def check_exists(client: Wakeful, chat_id: str, asker: Context | None = None) -> None:
    """Sending to an id starts its chat, so a misspelt one has to be caught first."""
    if chat_id == PERSON or await is_hidden(chat_id, asker) or not await client.chat(chat_id).exists():
        raise ChatNotFound(f'There is no chat "{chat_id}". Check the id: only a started chat can be reached.')


def startable(agents: Sequence[str]) -> list[str]:
    if isinstance(agents, str) or not all(isinstance(each, str) and each for each in agents):  # pyright: ignore[reportUnnecessaryIsInstance]
        raise TypeError('start is a list of the names of agents, as in start=["analyst"].')
    return list(agents)


def about_starting(agents: Sequence[str]) -> str:
    names = ", ".join(NEW + each for each in agents)
    return (
        f" To start a new chat with an agent, give one of these in place of an id: {names}." if agents else ""
    )


def _started_by(ctx: Context) -> str:
    return f"started-{digest(ctx.chat_id)}-"


def with_started(allow: Sequence[str], ctx: Context) -> list[str]:
    """A chat reaches those that it has started, and the one that started it."""
    starter = ctx.metadata.get(STARTED_BY)
    return [*allow, f"{_started_by(ctx)}*", *([escape(starter)] if isinstance(starter, str) else [])]


async def started_if_new(to: str, agents: Sequence[str], ctx: ToolContext) -> str:
    """The id of the chat that `to` names. The model never chooses a new one: it could be another's."""
    if not to.startswith(NEW) or (agent := to.removeprefix(NEW)) not in agents:
        return to
    # Each new chat has a budget of its own, so a chain of them would have none.
    if STARTED_BY in ctx.metadata:
        raise Refused("A chat that was started in this way cannot start another. Do the work yourself.")
    id = _started_by(ctx) + digest(agent, ctx.idempotency_key)
    metadata = ctx.metadata | {STARTED_BY: ctx.chat_id}
    await ctx.client.chat(id, agent=agent, caller=ctx.caller, metadata=metadata).configure()
    return id


def recipients(to: Sequence[str]) -> list[str]:
    ids = list(dict.fromkeys(each.strip() for each in ([to] if isinstance(to, str) else to)))
    if not 0 < len(ids) <= RECIPIENTS:
        raise InvalidInput(f"Give 1 to {RECIPIENTS} chat ids.")
    return ids
