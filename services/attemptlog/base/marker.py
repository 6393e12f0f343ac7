"""The header on every answer of the API, by which a caller tells it from an answer of a proxy."""

from typing import Final

MARKER: Final = "attemptlog-answer"
