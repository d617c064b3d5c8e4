"""The log: a line of JSON for each record, or of plain text on a terminal. Secrets are struck from both."""

import json
import logging
import os
import re
import sys
import threading
from contextvars import ContextVar
from datetime import UTC, datetime
from urllib.parse import unquote

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)

_SECRET_VARIABLES = ("MODELMATH_API_KEY", "PGPASSWORD", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "RAY_AUTH_TOKEN")
_PASSWORD_IN_URL = re.compile(r"://[^:/]*:(.+)@|[?&]password=([^&]+)")
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
_STANDARD_FIELDS = {*vars(logging.makeLogRecord({})), "message", "color_message"}


def _secrets() -> list[str]:
    """From the environment, which every process of the service has. The longest come first."""
    found = set()
    for name, value in os.environ.items():
        if name.upper() in _SECRET_VARIABLES:
            found.add(value.strip())
        elif name.upper().startswith("MODELMATH_"):
            for match in _PASSWORD_IN_URL.finditer(value):
                found |= {password := match[1] or match[2], unquote(password)}
    return sorted(found - {""}, key=len, reverse=True)


class LineFormatter(logging.Formatter):
    """Whatever a call passes as `extra` becomes a field."""

    def __init__(self, for_terminal: bool) -> None:
        super().__init__()
        self._for_terminal, self._secrets = for_terminal, _secrets()

    def _strike(self, value: object) -> object:
        if value is None or isinstance(value, int | float):
            return value
        text = str(value)
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return text

    def format(self, record: logging.LogRecord) -> str:
        fields: dict[str, object] = {"message": record.getMessage(), "request_id": request_id.get()}
        extras = (name for name in vars(record) if name not in _STANDARD_FIELDS and not name.startswith("_"))
        fields |= {name: getattr(record, name) for name in extras}  # Ray adds private ones to every record
        fields["exception"] = record.exc_info and self.formatException(record.exc_info)
        fields = {name: self._strike(value) for name, value in fields.items() if value is not None}
        time, level = datetime.fromtimestamp(record.created, UTC), record.levelname.lower()
        if not self._for_terminal:
            start = {"time": time.isoformat(timespec="milliseconds"), "level": level, "logger": record.name}
            return json.dumps(start | fields)

        message, exception = fields.pop("message"), fields.pop("exception", "")
        pairs = "".join(f" {name}={json.dumps(value, ensure_ascii=False)}" for name, value in fields.items())
        line = f"{time.astimezone():%H:%M:%S} {level:7} {message}{pairs}\n{exception}".rstrip()
        return _CONTROL.sub("\N{REPLACEMENT CHARACTER}", line)


def set_up_logs() -> None:
    """Send all that this process has to say to the log: every library's records, warnings and uncaught errors."""
    handler = logging.StreamHandler()
    handler.setFormatter(LineFormatter(for_terminal=sys.stderr.isatty()))
    logging.basicConfig(handlers=[handler], force=True)
    for ours in ("app", "services"):
        logging.getLogger(ours).setLevel(logging.INFO)
    logging.captureWarnings(True)
    log = logging.getLogger(__name__)
    sys.excepthook = lambda _type, error, _traceback: log.critical("uncaught error", exc_info=error)
    threading.excepthook = lambda failure: log.critical("uncaught error in a thread", exc_info=failure.exc_value)
