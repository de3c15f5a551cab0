"""The built-in ways to verify a delivery. A secret is named, not given: a worker needs no inbound one."""

import hmac
import os
import re
from base64 import b64encode
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from hashlib import sha256
from typing import Literal, get_args

from standardwebhooks import Webhook
from standardwebhooks.webhooks import EmptyWebhookSecretError, WebhookVerificationError

from ..client import WakefulError

Verify = Callable[[Mapping[str, str], bytes], object]
"""Sync or async. Given the headers and the raw body, returns the delivery's id, or None to refuse it."""

Algorithm = Literal["sha1", "sha256", "sha512"]


def variable(name: str, argument: str) -> str:
    """The error does not quote it, since it may be the secret itself."""
    if not re.fullmatch("[A-Z_][A-Z0-9_]*", name):
        raise ValueError(f'{argument} is the name of an environment variable, such as "SHOP_SECRET".')
    return name


def _secret(name: str) -> str:
    if secret := os.environ.get(name, "").strip():
        return secret
    raise WakefulError(f"Set the environment variable {name} to the webhook's secret.")


def signers(name: str) -> list[Webhook]:
    """While a secret is being replaced, its variable holds both."""
    try:
        return [Webhook(each) for each in _secret(name).replace(",", " ").split()]
    except (ValueError, EmptyWebhookSecretError):
        raise WakefulError(
            f"{name} must be whsec_ and then base64. Make one with `echo whsec_$(openssl rand -base64 32)`."
        ) from None


@dataclass(frozen=True)
class Signature:
    verify: Verify
    check: Callable[[], object]
    """Raises if the secret is missing, so that a gateway does not start without it."""

    async def __call__(self, headers: Mapping[str, str], body: bytes) -> object:
        return self.verify(headers, body)


def standard_signature(*, secret_env: str) -> Verify:
    """A `verify` function for Standard Webhooks signatures, as Svix and many others send them.

    `secret_env` names the environment variable that holds the secret. A signature is stale after five
    minutes.
    """
    name = variable(secret_env, "secret_env")

    def verify(headers: Mapping[str, str], body: bytes) -> str | None:
        parts = ("id", "timestamp", "signature")
        given = {
            f"webhook-{each}": headers.get(f"webhook-{each}") or headers.get(f"svix-{each}", "")
            for each in parts
        }
        for signer in signers(name):
            try:
                signer.verify(body, given, json_parse=False)
            except WebhookVerificationError:
                continue
            return given["webhook-id"]
        return None

    return Signature(verify, lambda: signers(name))


def hmac_signature(
    *, secret_env: str, header: str, id_header: str | None = None, algorithm: Algorithm = "sha256"
) -> Verify:
    """A `verify` function for an HMAC of the body that is sent in one header.

    Args:
        secret_env: The environment variable that holds the secret.
        header: The header that holds the HMAC, in hex or base64, with or without a prefix such as `sha256=`.
        id_header: The header that holds the delivery's id. Without it, deliveries with the same body are the
            same delivery.
    """
    name = variable(secret_env, "secret_env")
    if algorithm not in get_args(Algorithm):
        raise ValueError(f"algorithm must be one of: {', '.join(get_args(Algorithm))}.")

    def verify(headers: Mapping[str, str], body: bytes) -> str | None:
        digest = hmac.digest(_secret(name).encode(), body, algorithm)
        given = headers.get(header.lower(), "").strip().removeprefix(f"{algorithm}=").encode()
        forms = (digest.hex().encode(), digest.hex().upper().encode(), b64encode(digest))
        if not any(hmac.compare_digest(given, form) for form in forms):
            return None
        return (id_header and headers.get(id_header.lower())) or sha256(body).hexdigest()

    return Signature(verify, lambda: _secret(name))
