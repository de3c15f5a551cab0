"""The models that an agent can use, and the interface for bringing another."""

from .claude import AnthropicModel
from .demo import DemoModel
from .interface import Message, Model, ModelError, ModelRequest, ModelResponse, OnDelta

__all__ = [
    "AnthropicModel",
    "DemoModel",
    "Message",
    "Model",
    "ModelError",
    "ModelRequest",
    "ModelResponse",
    "OnDelta",
]
