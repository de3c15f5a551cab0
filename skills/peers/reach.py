"""Which chats an agent may write to."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from glob import escape

from ...agents import Context, ToolContext
from ...client import ChatNotFound, InvalidInput, Wakeful
from .deals import PERSON, Refused, digest

RECIPIENTS = 100
NEW = "new:"
STARTS_A_DAY = 50
_STARTED = ".started-"
# In its metadata, which its delegations have too.
_WAS_STARTED = "wakeful.started"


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


def with_started(allow: Sequence[str], ctx: Context) -> list[str]:
    """A chat reaches those that it has started, and the one that started it. Their ids say which."""
    starter = ctx.chat_id.rpartition(_STARTED)[0]
    return [*allow, f"{escape(ctx.chat_id)}{_STARTED}*", *([escape(starter)] if starter else [])]


async def started_if_new(to: str, agents: Sequence[str], ctx: ToolContext) -> str:
    """The id of the chat that `to` names. The model never chooses a new one: it could be another's."""
    if not to.startswith(NEW) or (agent := to.removeprefix(NEW)) not in agents:
        return to
    # Each new chat has a budget of its own, so a chain of them would have none.
    if _WAS_STARTED in ctx.metadata:
        raise Refused("A chat that was started in this way cannot start another. Do the work yourself.")
    # As it begins with the starter's id, a gateway counts it among the same caller's chats.
    id = ctx.chat_id + _STARTED + digest(agent, ctx.idempotency_key)
    await _count_start(id, ctx)
    metadata, tz = ctx.metadata | {_WAS_STARTED: True}, getattr(ctx.tz, "key", None)
    await ctx.client.chat(id, agent=agent, caller=ctx.caller, metadata=metadata, tz=tz).configure()
    return id


async def _count_start(id: str, ctx: ToolContext) -> None:
    """Each has a key of its own, so that no parallel call's is lost."""
    now, count = ctx.now.timestamp(), 0
    for key, at in (await ctx.state.items(NEW)).items():
        if at < now - 86_400:
            ctx.state.set(key, None)
        else:
            count += 1
    if count >= STARTS_A_DAY:
        raise Refused(f"You have started {count} chats in 24 hours, which is the most. Use one of those.")
    ctx.state.set(NEW + digest(id), now)


def recipients(to: Sequence[str]) -> list[str]:
    ids = list(dict.fromkeys(each.strip() for each in ([to] if isinstance(to, str) else to)))
    if not 0 < len(ids) <= RECIPIENTS:
        raise InvalidInput(f"Give 1 to {RECIPIENTS} chat ids.")
    return ids
