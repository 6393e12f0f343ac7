"""Logs go to standard error: JSON unless that is a terminal."""

import logging
import sys

import structlog

from attemptlog.settings import Settings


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
        [structlog.stdlib.filter_by_level, *shared, structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
        logger_factory=structlog.stdlib.LoggerFactory(),
    )
    renderer = structlog.processors.JSONRenderer() if as_json else structlog.dev.ConsoleRenderer(colors=False)
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(structlog.stdlib.ProcessorFormatter(processor=renderer, foreign_pre_chain=shared))
    chosen = service or "log_level" in settings.model_fields_set
    logging.basicConfig(handlers=[handler], level=settings.log_level.upper() if chosen else "WARNING", force=True)
    for library in ("alembic", "httpx", "httpcore", "uvicorn", "aiosqlite", "filelock"):
        logging.getLogger(library).setLevel(logging.WARNING)
    # aiokafka logs every retry as an error. What it cannot ride out reaches us as an exception.
    logging.getLogger("aiokafka").setLevel(logging.INFO if settings.log_level == "debug" else logging.CRITICAL)
