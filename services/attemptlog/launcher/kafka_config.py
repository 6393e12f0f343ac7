"""Broker and JVM settings for a Kafka that shares a small machine."""

from collections.abc import Mapping

from attemptlog.launcher.ports import LOOPBACK

JVM_OPTIONS = (
    "-Xms128m",
    "-Xmx512m",
    "-XX:-UsePerfData",
    "-XX:+ExitOnOutOfMemoryError",
    "-Djava.awt.headless=true",
    "-Djava.net.preferIPv4Stack=true",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",
    "-Dorg.slf4j.simpleLogger.showDateTime=true",
    "-Dorg.slf4j.simpleLogger.dateTimeFormat=yyyy-MM-dd'T'HH:mm:ss.SSSXXX",
    # The jars under KAFKA_HOME log through Log4j.
    "-Dlog4j2.level=WARN",
)
QUICK_START_JVM_OPTIONS = ("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC")

# Shared with the container that tests use under Docker.
CLIENT_FACING_PROPERTIES = {
    "auto.create.topics.enable": "false",
    "group.initial.rebalance.delay.ms": "0",
    "group.min.session.timeout.ms": "1000",
    "offsets.topic.num.partitions": "3",
    "transaction.state.log.num.partitions": "3",
    "share.coordinator.state.topic.num.partitions": "3",
}
_EVERY_NODE = {
    **CLIENT_FACING_PROPERTIES,
    "process.roles": "broker,controller",
    "controller.listener.names": "CONTROLLER",
    "inter.broker.listener.name": "PLAINTEXT",
    "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL",
    "num.network.threads": "2",
    "num.io.threads": "4",
    "background.threads": "2",
    # The default takes 128 MB of the heap.
    "log.cleaner.dedupe.buffer.size": str(16 * 1024 * 1024),
    # Otherwise an idle controller writes and syncs two records a second.
    "metadata.max.idle.interval.ms": "0",
    "broker.heartbeat.interval.ms": "500",
}
_SINGLE_NODE = {
    # A killed broker cannot register again until its old session has run out.
    "broker.session.timeout.ms": "6000",
}
_CLUSTER_NODE = {
    "broker.session.timeout.ms": "3000",
    "controller.quorum.fetch.timeout.ms": "1500",
    "controller.quorum.election.timeout.ms": "750",
    "controller.quorum.election.backoff.max.ms": "500",
    "controller.quorum.request.timeout.ms": "1500",
    "replica.lag.time.max.ms": "5000",
    "replica.fetch.backoff.ms": "200",
    # Nodes stop together, and the last would wait in vain for a quorum to take over its partitions.
    "controlled.shutdown.enable": "false",
}


def node_properties(node: int, listeners: Mapping[str, int], controller_ports: Mapping[int, int]) -> dict[str, str]:
    """`listeners` maps the names of this node's client listeners to ports, and `controller_ports` every node to one."""
    advertised = ",".join(f"{name}://{LOOPBACK}:{port}" for name, port in listeners.items())
    return {
        **_EVERY_NODE,
        **(_SINGLE_NODE if len(controller_ports) == 1 else _CLUSTER_NODE),
        "node.id": str(node),
        "listeners": f"{advertised},CONTROLLER://{LOOPBACK}:{controller_ports[node]}",
        "advertised.listeners": advertised,
        "controller.quorum.voters": ",".join(f"{voter}@{LOOPBACK}:{port}" for voter, port in controller_ports.items()),
        **replication_properties(len(controller_ports)),
    }


def replication_properties(brokers: int) -> dict[str, str]:
    replicas = min(brokers, 3)
    in_sync = 2 if replicas == 3 else 1
    return {
        "default.replication.factor": str(replicas),
        "offsets.topic.replication.factor": str(replicas),
        "transaction.state.log.replication.factor": str(replicas),
        "share.coordinator.state.topic.replication.factor": str(replicas),
        "min.insync.replicas": str(in_sync),
        "transaction.state.log.min.isr": str(in_sync),
        "share.coordinator.state.topic.min.isr": str(in_sync),
    }


def properties_file(properties: Mapping[str, str]) -> str:
    return "".join(f"{key}={_escaped(value)}\n" for key, value in properties.items())


def _escaped(value: str) -> str:
    """Java reads properties as Latin-1, with escapes for UTF-16 code units."""
    encoded = value.encode("utf-16-be")
    units = (int.from_bytes(encoded[at : at + 2]) for at in range(0, len(encoded), 2))
    return "".join(chr(unit) if 32 <= unit < 127 and chr(unit) != "\\" else f"\\u{unit:04x}" for unit in units)
