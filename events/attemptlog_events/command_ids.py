"""Remembering accepted commands, so that sending one again is safe.

A receipt is a hash of the command's id followed by a hash of its content. A task keeps its latest receipts, joined.
"""

from hashlib import sha256
from typing import Final

import msgspec
from pydantic import BaseModel

from attemptlog_events import limits
from attemptlog_events.commands import BaseCommand

_ID_BYTES: Final = 16
_RECEIPT_BYTES: Final = 24


def _content(model: BaseModel) -> dict[str, object]:
    return {field: value for field, value in model.__dict__.items() if value is not None and field != "at"}


_encode_sorted: Final = msgspec.json.Encoder(order="sorted", enc_hook=_content).encode


def receipt_for(command_id: str, command: BaseCommand) -> bytes:
    content = sha256(_encode_sorted(_content(command))).digest()
    return (sha256(command_id.encode()).digest()[:_ID_BYTES] + content)[:_RECEIPT_BYTES]


def recall(remembered: bytes, receipt: bytes) -> bytes | None:
    """The remembered receipt that has the same command id, if there is one."""
    start = remembered.find(receipt[:_ID_BYTES])
    return None if start < 0 else remembered[start : start + _RECEIPT_BYTES]


def remember(remembered: bytes, receipt: bytes) -> bytes:
    return (remembered + receipt)[-limits.REMEMBERED_COMMAND_IDS * _RECEIPT_BYTES :]
