"""A task's output on its way to the log: without secrets, and followed by what its supervisor has to say."""

import asyncio
import os
import re
from collections.abc import Iterable, Sequence

_MASK = b"***"
# A shorter line of a secret, such as a closing brace, gives nothing away and would be masked everywhere.
_SHORTEST_LINE = 8


class Masker:
    """Replaces secrets in a stream, however it is cut into chunks. It holds back only what may begin one."""

    def __init__(self, secrets: Iterable[str]) -> None:
        values = {os.fsencode(secret).strip() for secret in secrets} - {b""}
        lines = {line for value in values for line in map(bytes.strip, value.splitlines())}
        masked = values | {line for line in lines if len(line) >= _SHORTEST_LINE}
        self._secrets = sorted(masked, key=len, reverse=True)
        self._pattern = re.compile(b"|".join(map(re.escape, self._secrets)))
        self._held = b""

    def feed(self, data: bytes) -> bytes:
        """Empty data ends the stream."""
        if not self._secrets:
            return data
        text = self._held + data
        cut = self._undecided_from(text, 0) if data else len(text)
        for match in self._pattern.finditer(text):
            if match.start() < cut < match.end():
                cut = self._undecided_from(text, match.end())
        self._held = text[cut:]
        return self._pattern.sub(_MASK, text[:cut])

    def mask(self, text: str) -> str:
        """For a whole text, apart from the stream."""
        return os.fsdecode(self._pattern.sub(_MASK, os.fsencode(text))) if self._secrets else text

    def _undecided_from(self, text: bytes, start: int) -> int:
        for index in range(max(start, len(text) - len(self._secrets[0]) + 1), len(text)):
            tail = text[index:]
            if any(secret != tail and secret.startswith(tail) for secret in self._secrets):
                return index
        return len(text)


class TaskOutput(asyncio.StreamReader):
    """It ends only once `close` is called."""

    def __init__(self, masker: Masker) -> None:
        super().__init__()
        # False once `read` has gone on from the task's words to the supervisor's.
        self.from_task = True
        self._masker = masker
        self._line_is_open = False
        self._remarks: Sequence[str] = ()
        self._closed = asyncio.Event()

    def close(self, remarks: Sequence[str] = ()) -> None:
        if not self._closed.is_set():
            self._remarks = remarks
            self._closed.set()

    async def read(self, n: int = -1) -> bytes:
        while self.from_task:
            data = await super().read(n)
            if masked := self._masker.feed(data):
                self._line_is_open = not masked.endswith(b"\n")
                return masked
            self.from_task = bool(data)
        await self._closed.wait()
        text, self._remarks = "".join(f"[attemptlog: {it}]\n" for it in self._remarks), ()
        return (text and "\n" * self._line_is_open + self._masker.mask(text)).encode(errors="replace")
