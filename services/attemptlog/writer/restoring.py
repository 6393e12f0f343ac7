"""Choosing the state from which a partition catches up with its chain: the local file, a snapshot, or nothing."""

from contextlib import aclosing

import structlog

from attemptlog.base.errors import MissingRecords
from attemptlog.log.decisions import verify_checkpoint
from attemptlog.log.interface import Log
from attemptlog.state import snapshots, unsealed
from attemptlog.state.cache_file import StoreDamaged
from attemptlog.state.sequencer import Progress
from attemptlog.state.snapshots import Manifest
from attemptlog.state.store import DiskStore, Saved
from attemptlog.writer import metrics
from attemptlog_events.chain import ChainBroken

logger = structlog.get_logger()


class Restoration:
    """A file that cannot be trusted stays until its replacement is whole."""

    def __init__(self, log: Log, partition: int, store: DiskStore, held: range) -> None:
        self.latest_snapshot: Manifest | None = None
        self._log = log
        self._partition = partition
        self._store = store
        self._held = held
        self._unsealed: Progress | None = None

    async def starting_point(self, confirmed: Saved | None) -> Saved:
        """`confirmed` is what the store is known to hold, uncommitted changes included. Otherwise it is rolled back."""
        local = confirmed or await self._last_committed()
        if local is not None and local.progress.head.offset + 1 < self._held.start:
            local = None
        start = await self._snapshot_if_nearer(local) or local or await self._without_snapshot()
        if local is None:
            metrics.REBUILDS.inc()
        return start

    async def _last_committed(self) -> Saved | None:
        try:
            self._store.roll_back()
            if (saved := self._store.saved()) is None:
                self._unsealed = unsealed.unsealed_progress(self._store)
                saved = Saved(self._unsealed or Progress.genesis(self._partition), self._log.stream_id)
            if saved.stream_id != self._log.stream_id or saved.progress.head.partition != self._partition:
                return self._distrust("it belongs to another stream or partition")
            if saved.progress.head.offset >= self._held.start:
                # A file that is ahead of the topic shows that decisions were lost, which no rebuild may hide.
                await verify_checkpoint(self._log, saved.progress.head, self._held)
        except (StoreDamaged, ChainBroken) as error:
            return self._distrust(str(error))
        if self._unsealed is not None:
            logger.info("the local state is from a release without seals; restoring it", partition=self._partition)
            return None
        return saved

    def _distrust(self, reason: str) -> Saved | None:
        logger.warning("the local state cannot be trusted; restoring it", partition=self._partition, reason=reason)
        self._unsealed = None
        return None

    async def _snapshot_if_nearer(self, local: Saved | None) -> Saved | None:
        async with aclosing(snapshots.usable_manifests(self._log, self._partition, self._held)) as usable:
            async for manifest in usable:
                self.latest_snapshot = manifest
                if local is not None and not self._is_better(manifest, local.progress):
                    return None
                try:
                    await snapshots.restore_snapshot(self._log, manifest, self._store)
                except (snapshots.DamagedSnapshot, MissingRecords) as error:
                    logger.warning("passing over a snapshot", partition=self._partition, error=str(error))
                    self.latest_snapshot = None
                else:
                    return Saved(manifest.progress, self._log.stream_id, manifest.last_command)
        return None

    def _is_better(self, manifest: Manifest, local: Progress) -> bool:
        head = manifest.progress.head
        # The record that would vouch for the local state has expired.
        if 0 <= local.head.offset < self._held.start:
            return head != local.head
        # Loading a row costs about a quarter of what restoring a decision does.
        return head.sequence - local.head.sequence > manifest.rows // 4

    async def _without_snapshot(self) -> Saved:
        if self._held.start == 0:
            progress = Progress.genesis(self._partition)
            with self._store.replacement() as draft:
                draft.commit(progress, self._log.stream_id)
        elif self._unsealed is not None and self._unsealed.head.offset + 1 >= self._held.start:
            progress = self._unsealed
            logger.warning("only the local state reaches past the expired decisions", partition=self._partition)
            await unsealed.seal(self._store, progress, self._log.stream_id)
        else:
            raise MissingRecords("decisions", self._partition, self._held.start - 1, self._held)
        return Saved(progress, self._log.stream_id)
