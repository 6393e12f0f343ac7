"""Asking each partition's leader by itself. aiokafka's consumer answers for all partitions or for none."""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from aiokafka import TopicPartition
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import KafkaError, TopicAuthorizationFailedError
from aiokafka.protocol.offset import OffsetRequest

from attemptlog.base.errors import Unavailable
from attemptlog.base.retry import retrying
from attemptlog.base.settings import Settings
from attemptlog.log.kafka.connection import connection_options, kafka_errors, translate

_FIRST_ANSWER_SECONDS = 7
# How much longer the other leaders get.
_STRAGGLER_SECONDS = 3


class Place(NamedTuple):
    """The first offset at or after a time in milliseconds, or -1 if there is none. Kafka reserves two times."""

    time: int
    committed: bool = False


START = Place(-2)
END = Place(-1)
# Where the oldest open transaction begins, or else the end.
STABLE_END = Place(-1, committed=True)


class Leaders:
    """One lasting set of connections, for the questions that are asked at every scrape."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._admin: AIOKafkaAdminClient | None = None
        self._starting = asyncio.Lock()

    async def offsets(self, topic: str, partitions: int, places: Sequence[Place]) -> dict[int, list[int]]:
        """Leaves out the partitions that do not answer in time. Raises Unavailable if none does."""
        client = await self.client()
        found: dict[int, list[int]] = {}

        async def ask_the_rest() -> None:
            led = defaultdict(list)
            for partition in set(range(partitions)) - found.keys():
                led[client.cluster.leader_for_partition(TopicPartition(topic, partition))].append(partition)
            await asyncio.gather(*(ask(leader, led[leader]) for leader in led.keys() - {None, -1}))
            if topic in client.cluster.unauthorized_topics:
                raise translate(TopicAuthorizationFailedError(topic), "a request for offsets")
            if len(found) < partitions:
                client.force_metadata_update()
                raise Unavailable

        async def ask(leader: int, led: list[int]) -> None:
            with suppress(KafkaError, OSError):
                answers = [await _offsets_at(client, leader, topic, led, place) for place in places]
                whole = {it: [at[it] for at in answers] for it in led if all(it in at for at in answers)}
                if whole and not found and not deadline.expired():
                    deadline.reschedule(asyncio.get_running_loop().time() + _STRAGGLER_SECONDS)
                found.update(whole)

        client.add_topic(topic)
        try:
            async with asyncio.timeout(_FIRST_ANSWER_SECONDS) as deadline:
                await retrying(ask_the_rest)
        except TimeoutError:
            client.force_metadata_update()
        if not found:
            # Only a new client goes back to the bootstrap servers, should all brokers have moved.
            await self.close()
            raise Unavailable(f"Kafka did not answer a request for the offsets of {topic}")
        return dict(sorted(found.items()))

    async def oldest_offset(self, source: TopicPartition) -> int:
        """0 while its leader cannot be asked."""
        client = await self.client()
        client.add_topic(source.topic)
        leader = client.cluster.leader_for_partition(source)
        with suppress(KafkaError, OSError):
            if leader not in (None, -1):
                found = await _offsets_at(client, leader, source.topic, [source.partition], START)
                return found.get(source.partition, 0)
        return 0

    async def client(self) -> Any:
        return (await self.admin())._client

    async def admin(self) -> AIOKafkaAdminClient:
        async with self._starting:
            if self._admin is None:
                admin = AIOKafkaAdminClient(**connection_options(self._settings))
                try:
                    with kafka_errors(f"at {self._settings.kafka_bootstrap_servers}"):
                        await admin.start()
                except BaseException:
                    await admin.close()
                    raise
                self._admin = admin
            return self._admin

    async def close(self) -> None:
        admin, self._admin = self._admin, None
        if admin is not None:
            await admin.close()


async def _offsets_at(client: Any, leader: int, topic: str, partitions: list[int], place: Place) -> dict[int, int]:
    request = OffsetRequest(-1, int(place.committed), [(topic, [(partition, place.time) for partition in partitions])])
    ((_, answers),) = (await client.send(leader, request)).topics
    return {partition: offset for partition, error, _, offset in answers if not error}
