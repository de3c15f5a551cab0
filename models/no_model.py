"""What an agent has in place of a model, if it has an engine and names none."""

from ..protocol.costs import Price
from .interface import Model, ModelError, ModelRequest, ModelResponse, OnDelta


class NoModel(Model):
    name = "none"

    async def respond(self, request: ModelRequest, on_delta: OnDelta) -> ModelResponse:
        raise ModelError(
            "configuration", "The agent has only an engine. Give it a model too, as Agent(model=...)."
        )

    def _price_for(self, id: str) -> Price:
        return Price(input=0, output=0)
