"""Keeping secrets out of log lines, whichever library wrote them."""

import re
from collections.abc import Iterator
from typing import Any

from pydantic import SecretStr
from structlog.typing import EventDict

from attemptlog.base.settings import Settings

_HIDDEN = "***"
_SHAPES = (
    r"(://[^\s/:@]*:)\S*(?=@)",
    r"(\b(?i:password|secret|token|signature)=)[^\s&'\"]+",
    r"(\bBearer )[\w.~+/=-]{16,}",
    r"(\bwhsec_)[\w+/=]{16,}",
    r"()\beyJ[\w-]+\.[\w-]+\.[\w-]*",
)
# A short password may be a common word, and hiding that word wherever it occurs would give it away.
_SHORTEST_LITERAL = 12


class Redactor:
    """A structlog processor. It hides the settings' secrets, and whatever has the shape of a password or a token."""

    def __init__(self, settings: Settings) -> None:
        literals = sorted((it for it in _secrets(settings) if len(it) >= _SHORTEST_LITERAL), key=len, reverse=True)
        self._patterns = [re.compile(it) for it in (*(f"(){re.escape(literal)}" for literal in literals), *_SHAPES)]

    def __call__(self, logger: object, method: str, event: EventDict) -> EventDict:
        return {name: self._clean(value) for name, value in event.items()}

    def _clean(self, value: Any) -> Any:
        if value is None or isinstance(value, int | float):
            return value
        if isinstance(value, dict):
            return {self._clean(name): self._clean(item) for name, item in value.items()}
        if isinstance(value, list | tuple):
            return [self._clean(item) for item in value]
        text = str(value)
        for pattern in self._patterns:
            text = pattern.sub(rf"\1{_HIDDEN}", text)
        return text


def _secrets(settings: Settings) -> Iterator[str]:
    for name in Settings.model_fields:
        if isinstance(value := getattr(settings, name), SecretStr) and not name.endswith("_url"):
            secret = value.get_secret_value()
            yield from map(str.strip, secret.split(",")) if name == "jwt_previous_secrets" else [secret]
