"""Logs go to stderr: readable lines on a terminal, and JSON lines anywhere else."""

import logging
import os
import re
import sys
from contextlib import suppress

import structlog
from structlog.typing import EventDict, Processor, WrappedLogger

# They report routine work, or each retry of a fault that Jitney itself reports once, with the remedy.
_NOISY = {
    "aiokafka": logging.CRITICAL,
    "faiss": logging.WARNING,
    "huggingface_hub": logging.ERROR,
    "httpx": logging.WARNING,
    "watchfiles": logging.WARNING,
}
_TRACEPARENT = re.compile(r"(?!ff)[0-9a-f]{2}-(?!0{32})([0-9a-f]{32})-[0-9a-f]{16}-[0-9a-f]{2}(-.*)?")
_COLOURS = {"debug": 2, "info": 32, "warning": 33, "error": 31, "critical": 31}


def configure(level: str) -> None:
    """Take over the logging of this process, that of the standard library included."""
    threshold = logging.getLevelNamesMapping()[level.upper()]
    _configure_structlog(threshold)
    logging.basicConfig(level=threshold, handlers=[_ToStructlog()], force=True)
    logging.captureWarnings(True)
    for name, quiet in _NOISY.items():
        logging.getLogger(name).setLevel(logging.INFO if threshold == logging.DEBUG else max(quiet, threshold))
    # huggingface_hub resets its level from this variable when it is imported.
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")


def configure_default() -> None:
    """Inside someone else's program: unless it has set structlog up, keep stdout clean and show only trouble."""
    if not structlog.is_configured():
        _configure_structlog(logging.WARNING)


def trace_id(traceparent: str) -> str:
    """The trace id in a W3C `traceparent` header, or "" if it holds none."""
    match = _TRACEPARENT.fullmatch(traceparent.strip().lower())
    return match[1] if match else ""


def _configure_structlog(threshold: int) -> None:
    on_terminal = sys.stderr is not None and sys.stderr.isatty()
    render: Processor = _render_for_terminal if on_terminal else structlog.processors.JSONRenderer(skipkeys=True)
    structlog.configure(
        processors=[
            structlog.contextvars.merge_contextvars,
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper("%H:%M:%S" if on_terminal else "iso", utc=not on_terminal),
            structlog.processors.format_exc_info,
            render,
        ],
        wrapper_class=structlog.make_filtering_bound_logger(threshold),
        logger_factory=lambda *_: _Stderr(),
        cache_logger_on_first_use=False,
    )


def _render_for_terminal(_logger: WrappedLogger, _method: str, entry: EventDict) -> str:
    """structlog's own console renderer would pass on any escape sequence in a message or an exception."""
    time, level, event = entry.pop("timestamp"), entry.pop("level"), entry.pop("event", "")
    traceback = str(entry.pop("exception", "")).splitlines()
    label = f"{level:<7}" if os.environ.get("NO_COLOR") else f"\x1b[{_COLOURS.get(level, 0)}m{level:<7}\x1b[0m"
    fields = (f"{key}={value!r}" for key, value in entry.items())
    line = f"{time} {label} {printable(' '.join([str(event), *fields]))}"
    return "\n    ".join([line, *map(printable, traceback)])


class _Stderr:
    """Looks `sys.stderr` up for each line, because a live display replaces it while it draws."""

    def write(self, line: str) -> None:
        # A closed or missing stream must not fail the work that is being logged.
        with suppress(OSError, ValueError, AttributeError):
            sys.stderr.write(line + "\n")
            sys.stderr.flush()

    msg = debug = info = warning = error = critical = write


class _ToStructlog(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # structlog knows only the five standard levels.
        level = min(max(record.levelno // 10 * 10, logging.DEBUG), logging.CRITICAL)
        try:
            structlog.get_logger().log(level, record.getMessage(), logger=record.name, exc_info=record.exc_info)
        except Exception:
            self.handleError(record)


# Control characters, line separators, and the marks that reverse the direction of text.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(line: str) -> str:
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], line)
