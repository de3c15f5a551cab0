"""An outbound webhook: a skill whose hooks post to one destination. The chat keeps order, and retries."""

import os
from collections.abc import AsyncGenerator, Collection
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from hashlib import sha256
from typing import Any, Literal, get_args

from pydantic_core import to_json
from yarl import URL

from ..agents import Context, Skill
from ..client import WakefulError
from ..protocol import Attention, Turn
from .signatures import signers, variable

Kind = Literal["reply", "attention"]

_SECONDS = 15


def outbound(name: str, *, url_env: str, secret_env: str, send: Collection[Kind] = get_args(Kind)) -> Skill:
    """A skill that posts each reply and each attention, signed as Standard Webhooks specifies.

    Args:
        name: The skill's name, by which warnings also name the destination.
        url_env: The environment variable that holds the address.
        secret_env: The environment variable that holds the secret, which is `whsec_` and then base64.
        send: What to post: "reply", "attention" or both.
    """
    secrets = {variable(url_env, "url_env"): "its address", variable(secret_env, "secret_env"): "its secret"}
    if isinstance(send, str) or not send or not set(send) <= set(get_args(Kind)):
        raise ValueError(f'send of webhook "{name}" must be a list of "reply", "attention" or both.')

    async def post(ctx: Context, kind: Kind, key: object, data: dict[str, Any]) -> None:
        body = to_json(
            {"type": kind, "chat_id": ctx.chat_id, "agent": ctx.agent, "caller": ctx.caller, "data": data}
        )
        id, now = f"msg_{sha256(to_json([ctx.chat_id, kind, key])).hexdigest()[:32]}", datetime.now(UTC)
        headers = {
            "content-type": "application/json",
            "webhook-id": id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": " ".join(each.sign(id, now, body) for each in signers(secret_env)),
        }
        await _post(_address(url_env), body, headers)

    async def on_reply(ctx: Context, turn: Turn) -> None:
        await post(ctx, "reply", turn.key, turn.wire())

    async def on_attention(ctx: Context, attention: Attention) -> None:
        await post(ctx, "attention", attention.wire(), attention.wire())

    @asynccontextmanager
    async def checked() -> AsyncGenerator[None]:
        _address(url_env)
        signers(secret_env)
        yield

    return Skill(
        name,
        secrets=secrets,
        lifespan=checked,
        on_reply=on_reply if "reply" in send else None,
        on_attention=on_attention if "attention" in send else None,
    )


def _address(name: str) -> URL:
    try:
        if (url := URL(os.environ[name].strip())).scheme in ("http", "https") and url.host:
            return url
    except ValueError:
        pass
    raise WakefulError(f"{name} must look like https://host/path.")


async def _post(url: URL, body: bytes, headers: dict[str, str]) -> None:
    import aiohttp  # It is slow to import, and an agent's file is read by commands that send nothing.

    try:
        async with (
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(_SECONDS), trust_env=True) as session,
            session.post(url, data=body, headers=headers, allow_redirects=False) as response,
        ):
            status = response.status
    except (aiohttp.ClientError, TimeoutError) as error:
        # Only its type: its message could quote the address, which may hold a secret.
        raise ConnectionError(f"The destination cannot be reached ({type(error).__name__}).") from None
    if not 200 <= status < 300:
        raise ConnectionError(f"The destination answered {status}.")
