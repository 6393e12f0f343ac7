"""Moving some partitions' tables along their chains."""

from collections.abc import Iterable, Mapping, Sequence

from attemptlog.base.errors import AttemptlogError
from attemptlog.log.decisions import accept, verify_checkpoint
from attemptlog.log.interface import Log, Record
from attemptlog.tables.database import database_errors
from attemptlog_events.chain import Chain
from attemptlog_projections.changes import TablesDiverged
from attemptlog_projections.projection import Advance, Projection


class Projector:
    """Call `load` first, and again after `project` raised: the chains have then run ahead of the tables."""

    def __init__(self, log: Log, projection: Projection) -> None:
        self.chains: dict[int, Chain] = {}
        self._log = log
        self._projection = projection

    async def load(self, partitions: Iterable[int]) -> None:
        self.chains = {}
        with database_errors():
            checkpoints = await self._projection.checkpoints(partitions)
        for partition, held in (await self._log.bounds("decisions", checkpoints)).items():
            await verify_checkpoint(self._log, checkpoints[partition], held)
        self.chains = {partition: Chain(checkpoint) for partition, checkpoint in checkpoints.items()}

    async def project(self, batches: Mapping[int, Sequence[Record]]) -> None:
        """Each batch must begin at its chain's `next_offset`. Raises StaleCheckpoint if the tables have moved."""
        advances = [
            Advance(self.chains[partition].head, accept(self.chains[partition], records))
            for partition, records in batches.items()
        ]
        try:
            with database_errors():
                await self._projection.apply(advances)
        except TablesDiverged as error:
            raise AttemptlogError(f"the tables differ from the stream; run `attemptlog rebuild`: {error}") from None

    async def tables_moved(self) -> bool:
        """Whether a rebuild, a restored backup or another projector has put the tables elsewhere."""
        with database_errors():
            stored = await self._projection.checkpoints(self.chains)
        return any(stored[partition].hash != chain.head.hash for partition, chain in self.chains.items())
