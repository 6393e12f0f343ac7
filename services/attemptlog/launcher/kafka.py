"""Apache Kafka in KRaft mode, as child processes on loopback ports."""

import hashlib
import os
import secrets
import shutil
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from attemptlog.launcher.child import Child
from attemptlog.launcher.errors import LaunchError
from attemptlog.launcher.folder import ServerFolder
from attemptlog.launcher.java import find_java
from attemptlog.launcher.kafka_config import JVM_OPTIONS, QUICK_START_JVM_OPTIONS, node_properties, properties_file
from attemptlog.launcher.kafka_jars import kafka_class_path
from attemptlog.launcher.kafka_probe import brokers_known_to
from attemptlog.launcher.kafka_security import CA_FILE, KafkaSecurity, ensure_certificates
from attemptlog.launcher.ports import LOOPBACK
from attemptlog.launcher.progress import Report, silent


class LocalKafka:
    """`brokers` nodes, numbered from 1, each a broker and a controller. Their data stays in `folder`.

    `properties` and `jvm_options` override ours. `full_jit` trades a slower start for Java's full speed.
    """

    def __init__(
        self,
        folder: Path,
        *,
        brokers: int = 1,
        security: KafkaSecurity | None = None,
        progress: Report | None = None,
        properties: Mapping[str, str] | None = None,
        jvm_options: Sequence[str] = (),
        full_jit: bool = False,
    ) -> None:
        if brokers < 1:
            raise ValueError("Kafka needs at least one broker.")
        self.folder = folder.absolute()
        self.nodes = tuple(range(1, brokers + 1))
        self._security = security
        self._report = progress or silent
        self._properties = dict(properties or {})
        self._jvm_options = [*JVM_OPTIONS, *(() if full_jit else QUICK_START_JVM_OPTIONS), *jvm_options]
        self._client_listeners = ("PLAINTEXT", "SASL_SSL") if security else ("PLAINTEXT",)
        self._claim: ServerFolder | None = None
        self._ports: dict[str, int] = {}
        self._children: dict[int, Child] = {}

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.stop()

    @property
    def bootstrap_servers(self) -> str:
        return self._addresses("PLAINTEXT")

    @property
    def secure_bootstrap_servers(self) -> str:
        self._require_security()
        return self._addresses("SASL_SSL")

    @property
    def ca_file(self) -> Path:
        self._require_security()
        return self.folder / CA_FILE

    def start(self, node: int | None = None, *, wait: bool = True) -> None:
        """Start every node that is down, or only `node`, and wait until they serve.

        A node serves only while most nodes are up. Pass `wait=False` to start one that cannot yet.
        """
        wanted = self.nodes if node is None else (self._known(node),)
        with ExitStack() as on_failure:
            if self._claim is None:
                self._claim = ServerFolder(self.folder, "Kafka", self._report)
                on_failure.callback(self._release)
                self._prepare(self._claim)
            starting = [each for each in wanted if not self._is_running(each)]
            if starting:
                self._report("Starting Kafka")
            for each in starting:
                self._children[each] = self._run_java(self._claim, each, "kafka.Kafka", self._config_file(each))
                on_failure.callback(self._children[each].kill)
            if wait:
                for each in wanted:
                    self._wait_until_serving(each, starting)
            on_failure.pop_all()

    def stop(self) -> None:
        if len(self._children) > 1:
            with ThreadPoolExecutor(len(self._children)) as pool:
                list(pool.map(Child.stop, self._children.values()))
        for child in self._children.values():
            child.stop()
        self._release()

    def kill(self, node: int = 1) -> None:
        """SIGKILL a node. `start(node)` brings it back on the same ports."""
        self._running_child(node).kill()

    def pid(self, node: int = 1) -> int:
        return self._running_child(node).pid

    def log_file(self, node: int = 1) -> Path:
        return self.folder / f"node-{self._known(node)}.log"

    def _release(self) -> None:
        self._children.clear()
        if self._claim is not None:
            self._claim.release()
            self._claim = None

    def _prepare(self, claim: ServerFolder) -> None:
        self._java = find_java()
        self._class_path = os.pathsep.join(map(str, kafka_class_path()))
        format_arguments = self._security.format_arguments() if self._security else []
        self._check_same_cluster(claim, format_arguments)
        # Hexadecimal digits are valid base64, and the last character of a 16-byte id carries only two bits.
        self._cluster_id = claim.remembered("cluster-id", lambda: secrets.token_hex(11)[:21] + "A")
        listeners = (*self._client_listeners, "CONTROLLER")
        self._ports = claim.ports(f"{listener}-{node}" for node in self.nodes for listener in listeners)
        if self._security:
            ensure_certificates(claim)
        self._format_new_nodes(claim, format_arguments)
        for node in self.nodes:
            self._write_config(claim, node, self._data_folder(node))

    def _check_same_cluster(self, claim: ServerFolder, format_arguments: list[str]) -> None:
        """Formatting fixes the quorum and the SCRAM users."""
        users = hashlib.sha256(" ".join(format_arguments).encode()).hexdigest()
        if not any(self.folder.glob("node-*.data")):
            claim.write("brokers", str(len(self.nodes)))
            claim.write("users.sha256", users)
        if (brokers := claim.remembered("brokers", lambda: str(len(self.nodes)))) != str(len(self.nodes)):
            raise LaunchError(f"{self.folder} holds a Kafka with brokers={brokers}. Keep that, or use another folder.")
        if self._security and claim.remembered("users.sha256", lambda: users) != users:
            raise LaunchError(f"{self.folder} holds a Kafka with other users. Keep those, or use another folder.")

    def _format_new_nodes(self, claim: ServerFolder, arguments: list[str]) -> None:
        # Format beside the real place and then rename, so that an interrupted first start leaves nothing half made.
        fresh = {node: self.folder / f"node-{node}.new" for node in self.nodes if not self._data_folder(node).exists()}
        with ExitStack() as running:
            tools = []
            for node, folder in fresh.items():
                shutil.rmtree(folder, ignore_errors=True)
                self._write_config(claim, node, folder)
                command = ["format", "--cluster-id", self._cluster_id, "--config", self._config_file(node), *arguments]
                tools.append(running.enter_context(self._run_java(claim, node, "kafka.tools.StorageTool", *command)))
            for tool in tools:
                tool.check()
        for node, folder in fresh.items():
            folder.rename(self._data_folder(node))

    def _write_config(self, claim: ServerFolder, node: int, data: Path) -> None:
        listeners = {listener: self._port(listener, node) for listener in self._client_listeners}
        properties = {
            **node_properties(node, listeners, {each: self._port("CONTROLLER", each) for each in self.nodes}),
            # Relative to the working folder, because Kafka would split a path at its commas.
            "log.dirs": data.name,
            **(self._security.broker_properties(self.folder) if self._security else {}),
            **self._properties,
        }
        claim.write(self._config_file(node), properties_file(properties))

    def _run_java(self, claim: ServerFolder, node: int, *arguments: str) -> Child:
        return Child(
            [self._java, *self._jvm_options, *arguments],
            name="Kafka" if len(self.nodes) == 1 else f"Kafka node {node}",
            log=self.log_file(node),
            env={**os.environ, "CLASSPATH": self._class_path},
            cwd=self.folder,
            hold=[claim.running_lock],
        )

    def _wait_until_serving(self, node: int, starting: Sequence[int]) -> None:
        def lists_every_running_node() -> bool:
            for other in starting:
                if (exit_code := self._children[other].poll()) is not None:
                    raise self._children[other].failure(f"exited with code {exit_code} before it was ready")
            known = brokers_known_to(self._port("PLAINTEXT", node), self._cluster_id)
            return known >= max(1, len(starting))

        self._children[node].wait_until(lists_every_running_node)

    def _addresses(self, listener: str) -> str:
        if not self._ports:
            raise LaunchError("Kafka has no address until it is started.")
        return ",".join(f"{LOOPBACK}:{self._port(listener, node)}" for node in self.nodes)

    def _port(self, listener: str, node: int) -> int:
        return self._ports[f"{listener}-{node}"]

    def _config_file(self, node: int) -> str:
        return f"node-{node}.properties"

    def _data_folder(self, node: int) -> Path:
        return self.folder / f"node-{node}.data"

    def _is_running(self, node: int) -> bool:
        return node in self._children and self._children[node].poll() is None

    def _running_child(self, node: int) -> Child:
        if not self._is_running(self._known(node)):
            raise LaunchError(f"Kafka node {node} is not running.")
        return self._children[node]

    def _known(self, node: int) -> int:
        if node not in self.nodes:
            raise ValueError(f"There is no node {node}; the nodes are {self.nodes}.")
        return node

    def _require_security(self) -> None:
        if self._security is None:
            raise LaunchError("This Kafka has no SASL_SSL listener. Pass security=KafkaSecurity(...).")
