"""Logs go to standard error: JSON unless that is a terminal."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import structlog
from structlog.stdlib import ProcessorFormatter

from attemptlog.base.errors import AttemptlogError
from attemptlog.base.redaction import Redactor
from attemptlog.base.settings import Settings
from attemptlog_events.chain import ChainBroken

_JSON_HANDLER = "attemptlog-json"
# Below warnings these are noise, and some print requests with their credentials.
_QUIET = ("aiobotocore", "aiosqlite", "alembic", "botocore", "filelock", "httpcore", "httpx", "s3fs", "uvicorn")


def configure_logging(settings: Settings, *, service: bool) -> None:
    """A service logs at the configured level. Other commands speak through their own output and errors."""
    as_json = settings.log_format == "json" or (settings.log_format == "auto" and service and not sys.stderr.isatty())
    shared: list[structlog.typing.Processor] = [
        structlog.stdlib.add_log_level,
        structlog.stdlib.add_logger_name,
        structlog.processors.TimeStamper("iso"),
        structlog.processors.format_exc_info,
    ]
    structlog.configure(
        [structlog.stdlib.filter_by_level, *shared, ProcessorFormatter.wrap_for_formatter],
        logger_factory=structlog.stdlib.LoggerFactory(),
    )
    renderer = structlog.processors.JSONRenderer() if as_json else structlog.dev.ConsoleRenderer(colors=False)
    last: list[structlog.typing.Processor] = [ProcessorFormatter.remove_processors_meta, Redactor(settings), renderer]
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(ProcessorFormatter(processors=last, foreign_pre_chain=shared))
    if as_json:
        handler.name = _JSON_HANDLER
    chosen = service or "log_level" in settings.model_fields_set
    logging.basicConfig(handlers=[handler], level=settings.log_level.upper() if chosen else "WARNING", force=True)
    logging.captureWarnings(as_json)
    for library in _QUIET:
        logging.getLogger(library).setLevel(logging.WARNING)
    # aiokafka logs every retry as an error. What it cannot ride out reaches us as an exception.
    logging.getLogger("aiokafka").setLevel(logging.INFO if settings.log_level == "debug" else logging.CRITICAL)


@contextmanager
def fatal_error_logged() -> Iterator[None]:
    """Where logs are JSON, so is the error that ends the process, or whoever collects them would miss it."""
    try:
        yield
    except Exception as error:
        if not any(handler.name == _JSON_HANDLER for handler in logging.getLogger().handlers):
            raise
        status = getattr(error, "exit_status", 1)
        is_bug = not isinstance(error, AttemptlogError | ChainBroken)
        structlog.get_logger().critical("stopping", error=str(error), exit_status=status, exc_info=is_bug)
        raise SystemExit(status) from None
