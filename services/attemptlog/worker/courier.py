"""What the attempts of one worker send together: their commands, and their short logs."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any
from uuid import UUID

import msgspec

from attemptlog.base.errors import AttemptlogError
from attemptlog.client.http import ApiClient
from attemptlog.worker.batching import Batcher
from attemptlog_events.records import Decision

_MIXED_LIST_SECONDS = 1.0
_LOG_SECONDS = 5.0
# Once so many logs end within so many seconds, empty ones wait as long for each other.
_CROWD, _GATHERING_SECONDS = 4, 0.25
_JSON = {"Content-Type": "application/json"}
_decode_decisions = msgspec.json.Decoder(list[Decision]).decode


class _Stored(msgspec.Struct):
    stored: list[bool]


class Commands:
    """One silent partition holds up the answer to a whole list, so its commands go alone until it answers again."""

    def __init__(self, api: ApiClient) -> None:
        self._api = api
        self._lists = Batcher(self._send_list)
        self._silent: set[int] = set()

    async def decide(self, command: Mapping[str, Any], partition: int | None) -> Decision:
        """The command may be sent twice. Raises Unavailable if the outcome is unknown."""
        encoded = msgspec.json.encode(command)
        if partition is None:
            return (await self._send([encoded]))[0]
        if partition not in self._silent and (decision := await self._lists.send((partition, encoded))):
            return decision
        self._silent.add(partition)
        [decision] = await self._send([encoded])
        self._silent.discard(partition)
        return decision

    async def _send_list(self, commands: list[tuple[int, bytes]]) -> Sequence[Decision | None]:
        """None for each if one of them may have spoilt it for the others."""
        partitions, encoded = zip(*commands, strict=True)
        if len(commands) == 1:
            return await self._send(encoded)
        with suppress(AttemptlogError, TimeoutError):
            async with asyncio.timeout(_MIXED_LIST_SECONDS if len(set(partitions)) > 1 else None):
                return await self._send(encoded)
        return [None] * len(commands)

    async def _send(self, commands: Sequence[bytes]) -> list[Decision]:
        body = b"[%b]" % b",".join(commands)
        answer = await self._api.request("POST", "/v1/commands?hand_over=true", content=body, headers=_JSON)
        return _decode_decisions(answer.content)


class ShortLogs:
    def __init__(self, api: ApiClient) -> None:
        self._api = api
        self._lists = Batcher(self._send_all)
        self._ended_at: deque[float] = deque(maxlen=_CROWD)

    async def store(self, attempt_id: UUID, dispatch: int, on_delay: Callable[[], object], data: bytes) -> bool:
        """False says nothing about the log, which must then be sent by itself."""
        self._ended_at.append(now := time.monotonic())
        if not data and len(self._ended_at) == _CROWD and now - self._ended_at[0] < _GATHERING_SECONDS:
            on_delay()
            await asyncio.sleep(_GATHERING_SECONDS - now % _GATHERING_SECONDS)
        with suppress(AttemptlogError, TimeoutError, ValueError):
            async with asyncio.timeout(_LOG_SECONDS):
                return await self._lists.send({"attempt_id": attempt_id, "dispatch": dispatch, "data": data})
        return False

    async def _send_all(self, logs: list[object]) -> list[bool]:
        body = msgspec.json.encode({"logs": logs})
        answer = await self._api.request("POST", "/v1/short-logs", content=body, headers=_JSON)
        return msgspec.json.decode(answer.content, type=_Stored).stored
