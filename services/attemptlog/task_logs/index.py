"""Remembering which chunks a log has, since a long log takes many requests to list."""

import threading
import time
from bisect import bisect_left, insort
from operator import attrgetter
from uuid import UUID

from attemptlog.task_logs.objects import DATA, END, GAP, Chunk, Objects

# Only the latest dispatches are watched. What another API adds to an earlier one shows at the next listing.
_WATCHED_DISPATCHES = 3
_LISTING_SECONDS = 600
_MOST_STEPS = 16
_MOST_LOGS = 4096
_MOST_CHUNKS = 250_000


class Index:
    """One log's chunks, in order. Hold `lock` while using it."""

    def __init__(self, objects: Objects, attempt_id: UUID) -> None:
        self.lock = threading.Lock()
        self.chunks: list[Chunk] = []
        self._objects = objects
        self._attempt_id = attempt_id
        self._dispatch = 0
        self._listed_at = 0.0

    def update(self, dispatch: int) -> None:
        """Learns what other APIs have stored, up to this dispatch. A chunk's name follows from the one before it."""
        near = abs(dispatch - self._dispatch) < _WATCHED_DISPATCHES
        recent = time.monotonic() - self._listed_at < _LISTING_SECONDS
        watched = range(max(1, self._dispatch - _WATCHED_DISPATCHES + 1), max(dispatch, self._dispatch) + 1)
        usable = near and recent and self.chunks and self._objects.exists(self._attempt_id, self.chunks[-1])
        if not (usable and all(map(self._follow, watched))):
            self.list_again()
        self._dispatch = max(self._dispatch, dispatch)

    def list_again(self) -> None:
        self.chunks = self._objects.listing(self._attempt_id)
        self._listed_at = time.monotonic()

    def add(self, chunk: Chunk) -> None:
        insort(self.chunks, chunk)

    def last_of(self, dispatch: int) -> Chunk:
        """For a dispatch that has stored nothing, an empty chunk at its beginning."""
        place = bisect_left(self.chunks, (dispatch + 1,))
        found = place and self.chunks[place - 1].dispatch == dispatch
        return self.chunks[place - 1] if found else Chunk(dispatch, 0, 0, DATA)

    def _follow(self, dispatch: int) -> bool:
        """False if only a listing can tell where the dispatch goes on."""
        for _ in range(_MOST_STEPS):
            if (last := self.last_of(dispatch)).kind == END or (following := self._after(last)) is None:
                return True
            if following.kind == GAP:
                break
            self.add(following)
        return False

    def _after(self, last: Chunk) -> Chunk | None:
        for kind in (DATA, END) if last.kind == GAP else (DATA, END, GAP):
            guess = Chunk(last.dispatch, last.end, 0, kind)
            if (data := self._objects.read(self._attempt_id, guess)) is not None:
                return guess._replace(size=len(data))
        return None


class Indexes:
    """Those of the logs that were used last."""

    def __init__(self, objects: Objects) -> None:
        self._objects = objects
        self._lock = threading.Lock()
        self._known: dict[UUID, Index] = {}

    def of(self, attempt_id: UUID) -> Index:
        with self._lock:
            index = self._known.pop(attempt_id, None) or Index(self._objects, attempt_id)
            chunks = sum(map(len, map(attrgetter("chunks"), self._known.values())))
            while len(self._known) >= _MOST_LOGS or (self._known and chunks > _MOST_CHUNKS):
                chunks -= len(self._known.pop(next(iter(self._known))).chunks)
            self._known[attempt_id] = index
            return index
