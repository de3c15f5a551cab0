"""The Temporal runtime that serves a worker's metrics to Prometheus."""

from functools import cache

from temporalio.runtime import PrometheusConfig, Runtime, TelemetryConfig

from ..protocol.errors import WakefulError

_SECONDS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 20, 40, 80, 160, 320, 600)
_TIMED = ("wakeful_step_seconds", "wakeful_tool_seconds", "wakeful_model_seconds")


@cache
def serving_metrics(address: str) -> Runtime:
    """It holds its port until the process ends. A port alone is served on loopback."""
    host, _, port = address.strip().rpartition(":")
    bound = f"{'127.0.0.1' if host in ('', 'localhost') else host}:{port}"
    config = PrometheusConfig(
        bound,
        counters_total_suffix=True,
        durations_as_seconds=True,
        histogram_bucket_overrides=dict.fromkeys(_TIMED, _SECONDS),
    )
    try:
        return Runtime(telemetry=TelemetryConfig(metrics=config))
    except (RuntimeError, ValueError) as error:
        raise WakefulError(
            f"Metrics cannot be served at {bound}: {error}. Set WAKEFUL_METRICS to a free PORT or IP:PORT."
        ) from None
