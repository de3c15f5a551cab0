"""Encrypts what Wakeful puts in Temporal's history."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from temporalio.api.common.v1 import Payload
from temporalio.client import Client
from temporalio.converter import (
    DataConverter,
    DefaultFailureConverter,
    DefaultFailureConverterWithEncodedAttributes,
    DefaultPayloadConverter,
    PayloadCodec,
)

from ..protocol.wire import ENCRYPTED
from ..store.errors import WrongKey
from ..store.sql.keys import Keys, missing_key
from .settings import Settings

_DAMAGED = b"binary/wakeful-damaged"


def _is_encrypted(payload: Payload) -> bool:
    return payload.metadata.get("encoding") == ENCRYPTED


class _Codec(PayloadCodec):
    def __init__(self, keys: Keys) -> None:
        self._keys = keys

    async def encode(self, payloads: Sequence[Payload]) -> list[Payload]:
        encrypted = (self._keys.encrypt(payload.SerializeToString()) for payload in payloads)
        return [Payload(metadata={"encoding": ENCRYPTED}, data=data) for data in encrypted]

    async def decode(self, payloads: Sequence[Payload]) -> list[Payload]:
        return [self._opened(payload) if _is_encrypted(payload) else payload for payload in payloads]

    def _opened(self, payload: Payload) -> Payload:
        try:
            return Payload.FromString(self._keys.decrypt(payload.data))
        except WrongKey:
            # Another worker may have a key that we lack, so the task must fail. But none can read a damaged
            # payload, so that goes on to be rejected like any malformed input.
            if self._keys.lacks(payload.data):
                raise
            return Payload(metadata={"encoding": _DAMAGED}, data=payload.data)


class _Keyless(DefaultPayloadConverter):
    """Says why a payload cannot be read. A codec would have every payload visited, encrypted or not."""

    def from_payloads(self, payloads: Sequence[Payload], type_hints: list[type] | None = None) -> list[Any]:
        try:
            return super().from_payloads(payloads, type_hints)
        except KeyError:
            if encrypted := next(filter(_is_encrypted, payloads), None):
                raise missing_key(encrypted.data) from None
            raise


def data_converter(base: DataConverter = DataConverter.default, *, keys: str | None = None) -> DataConverter:
    """Return `base`, made to encrypt payloads and failures, for a Temporal client of your own.

    With no keys it encrypts nothing. A `base` that has a codec already is returned as it is.

    Args:
        keys: The keys, in place of `WAKEFUL_ENCRYPTION_KEYS`.
    """
    return converter_for(Settings.load(encryption_keys=keys).keyring(), base)


def converter_for(keys: Keys | None, base: DataConverter = DataConverter.default) -> DataConverter:
    """A codec that is there already stays: whoever set it has chosen how history is protected."""
    if base.payload_codec is not None:
        return base
    if keys is None:
        is_default = base.payload_converter_class is DefaultPayloadConverter
        return replace(base, payload_converter_class=_Keyless) if is_default else base
    if base.failure_converter_class is DefaultFailureConverter:
        base = replace(base, failure_converter_class=DefaultFailureConverterWithEncodedAttributes)
    return replace(base, payload_codec=_Codec(keys))


def encrypting(client: Client, keys: Keys | None) -> Client:
    """The client, or one on its connection that encrypts, so that having keys is never silently ignored."""
    if keys is None or client.data_converter.payload_codec is not None:
        return client
    config = client.config()
    config["data_converter"] = converter_for(keys, config["data_converter"])
    return Client(**config)
