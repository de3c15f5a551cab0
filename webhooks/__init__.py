"""Webhooks in both directions: deliveries that become prompts, and replies and attention that go out."""

from .receiving import Inbound, ToChat, inbound
from .sending import outbound
from .signatures import hmac_signature, standard_signature

__all__ = ["Inbound", "ToChat", "hmac_signature", "inbound", "outbound", "standard_signature"]
