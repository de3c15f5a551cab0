"""Sends a worker's logs, its libraries' and Temporal's through one structlog renderer."""

import logging
from pathlib import Path
from typing import TextIO

import structlog
import temporalio
from structlog.typing import EventDict, Processor
from temporalio.runtime import LogForwardingConfig, LoggingConfig, Runtime, TelemetryConfig, TelemetryFilter

from .output import safe

_TEMPORAL = str(Path(temporalio.__file__).parent)
_CHATTY = (
    "alembic",
    "anthropic",
    "asyncio",
    "httpcore",
    "httpcore2",
    "httpx",
    "httpx2",
    "markdown_it",
    "mcp",
    "uvicorn",
)


def configure_logs(level: str, as_json: bool, stream: TextIO) -> None:
    shared: list[Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso" if as_json else "%H:%M:%S", utc=as_json),
        structlog.processors.format_exc_info,
    ]
    console = structlog.dev.ConsoleRenderer(
        colors=stream.isatty(), exception_formatter=structlog.dev.plain_traceback, pad_event_to=20
    )
    rendering: list[Processor] = [structlog.processors.JSONRenderer()] if as_json else [_as_text, console]
    handler = logging.StreamHandler(stream)
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            foreign_pre_chain=shared,
            processors=[structlog.stdlib.ProcessorFormatter.remove_processors_meta, *rendering],
        )
    )
    logging.basicConfig(handlers=[handler], level=level.upper(), force=True)
    structlog.configure(
        processors=[*shared, structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=structlog.stdlib.LoggerFactory(),
    )
    for name in _CHATTY:
        logging.getLogger(name).setLevel(max(logging.WARNING, logging.root.level))
    if level != "debug":
        handler.addFilter(_is_news)
    core = LoggingConfig(
        TelemetryFilter("INFO" if level == "debug" else "ERROR", "ERROR"),
        LogForwardingConfig(logging.getLogger("temporalio.core")),
    )
    Runtime.set_default(Runtime(telemetry=TelemetryConfig(logging=core)), error_if_already_set=False)


def _is_news(record: logging.LogRecord) -> bool:
    """Users log through Temporal's loggers too, so the SDK's own lines are told by their file."""
    if not record.pathname.startswith(_TEMPORAL):
        return True
    # The SDK warns of every failed attempt of an activity, with a traceback, though retries are routine.
    return record.levelno >= (logging.ERROR if record.name == "temporalio.activity" else logging.WARNING)


def _as_text(_logger: object, _method: str, event: EventDict) -> EventDict:
    return {key: safe(value) if isinstance(value, str) else value for key, value in event.items()}
