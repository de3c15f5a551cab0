"""Wakeful's own metrics, which go wherever the Temporal runtime sends the SDK's."""

from temporalio.common import MetricMeter

from ..protocol.prompts import Usage


class Metrics:
    def __init__(self, meter: MetricMeter) -> None:
        seconds = meter.create_histogram_float
        self.turns = meter.create_counter("wakeful_turns", "Ended turns")
        self._tokens = meter.create_counter("wakeful_tokens", "Tokens spent")
        self.steps = seconds("wakeful_step_seconds", "Attempts at a step")
        self.calls = seconds("wakeful_tool_seconds", "Attempts at a call")
        self.requests = seconds("wakeful_model_seconds", "Requests to a model")

    def spent(self, usage: Usage, labels: dict[str, str]) -> None:
        for name, count in usage:
            self._tokens.add(count, labels | {"kind": name.removesuffix("_tokens")})
