"""Moving some partitions' tables along their chains. A contradiction halts its own partition and no other."""

from collections.abc import Iterable, Mapping, Sequence

from attemptlog.base.errors import MissingRecords
from attemptlog.log.decisions import Accepted, verify_checkpoint
from attemptlog.log.interface import Log, Record
from attemptlog.tables.database import database_errors
from attemptlog_events.chain import Chain, ChainBroken
from attemptlog_projections.changes import TablesDiverged
from attemptlog_projections.projection import Advance, Projection

# Of stored decisions, in one transaction. Decoded and as rows, they take several times as much.
_TRANSACTION_BYTES = 8 * 2**20


class Projector:
    """Call `load` first, and again after `project` raised: the chains have then run ahead of the tables."""

    def __init__(self, log: Log, projection: Projection) -> None:
        self.chains: dict[int, Chain] = {}
        # Why each halted partition is. One that is loaded again stays here until it has got past that point.
        self.halted: dict[int, str] = {}
        self._log = log
        self._projection = projection

    def keep_only(self, partitions: Iterable[int]) -> None:
        self.chains = {}
        self.halted = {partition: self.halted[partition] for partition in partitions if partition in self.halted}

    async def load(self, partitions: Iterable[int]) -> None:
        with database_errors():
            checkpoints = await self._projection.checkpoints(partitions)
        for partition, held in (await self._log.bounds("decisions", checkpoints)).items():
            try:
                await verify_checkpoint(self._log, checkpoints[partition], held)
            except (ChainBroken, MissingRecords) as error:
                self._halt(partition, f"the tables' checkpoint does not fit the stream: {error}")
                continue
            self.chains[partition] = Chain(checkpoints[partition])
            if self.chains[partition].next_offset == held.stop:
                self.halted.pop(partition, None)

    async def project(self, batches: Mapping[int, Sequence[Record]]) -> None:
        """Each batch must begin at its chain's `next_offset`. Raises StaleCheckpoint if the tables have moved."""
        some: dict[int, list[Record]] = {}
        size = 0
        for partition, records in batches.items():
            for record in records:
                some.setdefault(partition, []).append(record)
                if (size := size + len(record.value or b"")) > _TRANSACTION_BYTES:
                    await self._project(some)
                    some, size = {}, 0
        await self._project(some)

    async def tables_moved(self) -> bool:
        """Whether a rebuild, a restored backup or another projector has put the tables elsewhere."""
        with database_errors():
            stored = await self._projection.checkpoints(self.chains)
        return any(stored[partition].hash != chain.head.hash for partition, chain in self.chains.items())

    async def _project(self, batches: Mapping[int, Sequence[Record]]) -> None:
        await self._apply([self._read(it, records) for it, records in batches.items() if it in self.chains])
        for partition in batches.keys() & self.chains.keys():
            self.halted.pop(partition, None)

    def _read(self, partition: int, records: Sequence[Record]) -> Advance:
        """Up to the first record that breaks the chain."""
        chain = self.chains[partition]
        previous, accepted = chain.head, []
        try:
            for stored in records:
                if (record := chain.read(stored.offset, value := stored.value or b"")) is not None:
                    accepted.append(Accepted(record, chain.head, value))
        except ChainBroken as error:
            self._halt(partition, str(error))
        return Advance(previous, accepted)

    async def _apply(self, advances: list[Advance]) -> None:
        try:
            with database_errors():
                await self._projection.apply(advances)
        except TablesDiverged as error:
            if len(advances) == 1:
                reason = f"the tables differ from the stream; run `attemptlog rebuild`: {error}"
                self._halt(advances[0].previous.partition, reason)
                return
            # Nothing was written. Applied apart, they show which is at fault.
            for advance in advances:
                await self._apply([advance])

    def _halt(self, partition: int, reason: str) -> None:
        self.chains.pop(partition, None)
        self.halted[partition] = reason
