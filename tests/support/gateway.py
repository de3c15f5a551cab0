"""A running gateway on a harness, and tokens for it."""

import asyncio
import os
import sys
import time
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

import httpx2
import jwt
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from wakeful.gateway.server import serving
from wakeful.gateway.settings import GatewaySettings

ISSUER, AUDIENCE = "https://issuer.test", "wakeful-tests"
KEY = ec.generate_private_key(ec.SECP256R1())
PUBLIC_KEY = (
    KEY.public_key()
    .public_bytes(serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo)
    .decode()
)
AUTH = {"jwt_key": PUBLIC_KEY, "jwt_issuer": ISSUER, "jwt_audience": AUDIENCE}


ROLES = {"auth": True, "roles_claim": "roles", "requests_per_minute": 10**6}


def token(sub="ada", *, key=KEY, algorithm="ES256", headers=None, **claims):
    """A claim given as None is left out."""
    claims = {"sub": sub, "iss": ISSUER, "aud": AUDIENCE, "exp": time.time() + 3600} | claims
    return jwt.encode({k: v for k, v in claims.items() if v is not None}, key, algorithm, headers)


def bad_tokens(sub="ada"):
    return {
        "expired": token(sub, exp=time.time() - 60),
        "wrong audience": token(sub, aud="another"),
        "wrong issuer": token(sub, iss="https://another.test"),
        "unsigned": token(sub, key=None, algorithm="none"),
        "another key": token(sub, key=ec.generate_private_key(ec.SECP256R1())),
        "no expiry": token(sub, exp=None),
    }


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


@dataclass
class Gateway:
    url: str
    clients: list = field(default_factory=list)

    def http(self, sub=None, **claims):
        """An HTTP client, with a token for `sub` if one is given. It is closed with the gateway."""
        headers = bearer(token(sub, **claims)) if sub else {}
        self.clients.append(
            httpx2.AsyncClient(base_url=self.url, headers=headers, timeout=60, trust_env=False)
        )
        return self.clients[-1]


@asynccontextmanager
async def gateway(h, *, auth=False, port=0, webhooks=(), **settings):
    """`async with gateway(await run(agent, script), auth=True) as g: await g.http("ada").get(...)`."""
    loaded = GatewaySettings.load(**({"backend_timeout": 60} | (AUTH if auth else {}) | settings))
    async with serving(h.client, port=port, settings=loaded, webhooks=webhooks) as url:
        running = Gateway(url)
        try:
            yield running
        finally:
            for client in running.clients:
                await client.aclose()


@asynccontextmanager
async def wakeful_serve(settings, address, *options):
    """The command, as a process of its own. Yields that and its address."""
    env = {"TEMPORAL_ADDRESS": address, "WAKEFUL_DB": settings.db, "WAKEFUL_BACKEND_TIMEOUT": "60"}
    process = await asyncio.create_subprocess_exec(
        *[sys.executable, "-c", "from wakeful.cli import main; main()", "serve", "--port", "0", *options],
        env=os.environ | env | {"WAKEFUL_TASK_QUEUE": settings.task_queue},
        stdout=asyncio.subprocess.PIPE,
    )
    try:
        yield process, (await process.stdout.readline()).decode().split()[-1]
    finally:
        if process.returncode is None:
            process.kill()
        await process.wait()
