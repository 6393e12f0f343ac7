"""The deployment files, checked by their own tools, and their commands run as plain processes."""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
import yaml

from attemptlog.base.settings import Settings
from attemptlog.launcher import Child, free_port
from attemptlog.launcher.conda import install_from_conda_forge
from attemptlog.testing.servers import KAFKA_IMAGE, POSTGRES_IMAGE
from tests.runtime.support import eventually, probe
from tests.support.commands import command

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
DOCKERFILE = (DEPLOY / "Dockerfile").read_text()
IMAGE_ENV = dict(re.findall(r"^ENV (ATTEMPTLOG_\w+)=(.*)$", DOCKERFILE, re.MULTILINE))
ENTRYPOINT = json.loads(re.search(r"^ENTRYPOINT (.*)$", DOCKERFILE, re.MULTILINE)[1])
ROLES = ("writer", "projector", "api", "scheduler", "notifier")
MAJOR_VERSIONS = {"docker-compose": "5", "kustomize": "5", "actionlint": "1", "prometheus": "2"}
PLAIN_ENV = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
# The keys that docs/deployment.md puts in each Secret.
SECRETS = {"attemptlog-database": ["ATTEMPTLOG_DATABASE_URL"], "attemptlog-tokens": ["ATTEMPTLOG_JWT_SECRET"]}


def tool(name):
    return install_from_conda_forge(name, name, MAJOR_VERSIONS[name]) / name


def run(*argv, env=PLAIN_ENV, **options):
    return subprocess.run(argv, env=env, capture_output=True, text=True, timeout=240, **options)


def output_of(*argv, **options):
    result = run(*argv, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def compose_config(env_file):
    return [
        tool("docker-compose"),
        "-f",
        ROOT / "docker-compose.yml",
        "--env-file",
        env_file,
        "config",
        "--format=json",
    ]


@pytest.fixture(scope="module")
def compose(tmp_path_factory):
    folder = tmp_path_factory.mktemp("compose")
    output_of(DEPLOY / "make-env.sh", cwd=folder)
    return json.loads(output_of(*compose_config(folder / ".env")))["services"]


@pytest.fixture(scope="module")
def manifests():
    return output_of(tool("kustomize"), "build", DEPLOY / "kubernetes")


def test_compose_has_no_secret_of_its_own(tmp_path):
    result = run(*compose_config(os.devnull))
    assert result.returncode != 0
    assert "run deploy/make-env.sh" in result.stderr
    output_of(DEPLOY / "make-env.sh", cwd=tmp_path)
    made = (tmp_path / ".env").read_text()
    assert (tmp_path / ".env").stat().st_mode & 0o777 == 0o600
    assert run(DEPLOY / "make-env.sh", cwd=tmp_path).returncode == 1
    assert (tmp_path / ".env").read_text() == made


def test_compose_uses_the_tested_servers_and_publishes_on_loopback(compose):
    assert (compose["kafka"]["image"], compose["postgres"]["image"]) == (KAFKA_IMAGE, POSTGRES_IMAGE)
    assert {port["host_ip"] for service in compose.values() for port in service.get("ports", ())} == {"127.0.0.1"}
    assert [name for name, service in compose.items() if "healthcheck" not in service] == ["init"]


def test_the_workflow_is_valid():
    output_of(tool("actionlint"), *(ROOT / ".github" / "workflows").glob("*.yml"), cwd=ROOT)


def test_the_manifests_fit_the_kubernetes_schemas(manifests, tmp_path):
    (tmp_path / "all.yaml").write_text(manifests)
    uv = os.environ.get("UV") or shutil.which("uv")
    output_of(uv, "tool", "run", "kubernetes-validate==1.37.0", "--strict", tmp_path / "all.yaml", env=None)


class Containers:
    """Runs what a container would, with only the settings that it would have. Addresses and folders become ours."""

    def __init__(self, stack, children):
        self.stack = stack
        self.ports = {role: free_port() for role in ("init", *ROLES)} | {"api": int(stack.url.rpartition(":")[2])}
        self.running = {}
        self._children = children

    def env(self, role, given):
        settings, env = self.stack.settings, IMAGE_ENV | given
        assert {name.removeprefix("ATTEMPTLOG_").lower() for name in env} <= Settings.model_fields.keys()
        ours = {
            "ATTEMPTLOG_KAFKA_BOOTSTRAP_SERVERS": settings.kafka_bootstrap_servers,
            "ATTEMPTLOG_DATABASE_URL": settings.database_url.get_secret_value(),
            "ATTEMPTLOG_REPLICATION": "1",
            "ATTEMPTLOG_URL": self.stack.url,
            "ATTEMPTLOG_HOST": "127.0.0.1",
            "ATTEMPTLOG_PORT": str(self.ports[role]),
            "ATTEMPTLOG_DATA": str(self.stack.folder / role),
            "ATTEMPTLOG_LOGS_URL": str(self.stack.folder / "logs"),
        }
        apart = {"ATTEMPTLOG_PREFIX": settings.prefix, "ATTEMPTLOG_DATABASE_SCHEMA": settings.database_schema}
        return PLAIN_ENV | {name: ours.get(name, value) for name, value in env.items()} | apart

    def start(self, role, arguments, given):
        child = Child([*ENTRYPOINT, *arguments], env=self.env(role, given), log=self.stack.folder / f"{role}.log")
        self.running[role] = self._children.enter_context(child)
        return child


@pytest.fixture
def containers(new_stack):
    with ExitStack() as children:
        yield Containers(new_stack(), children)


def test_the_compose_services_pass_their_health_checks_and_the_smoke_test(compose, containers):
    def healthy(role):
        _, *argv = compose[role]["healthcheck"]["test"]
        return run(*argv, env=containers.env(role, compose[role]["environment"])).returncode == 0

    assert not healthy("api")
    containers.start("init", compose["init"]["command"], compose["init"]["environment"]).check()
    for role in ROLES:
        containers.start(role, compose[role]["command"], compose[role]["environment"])
    for role in ROLES:
        containers.running[role].wait_until(lambda role=role: probe(containers.ports[role], "/readyz")[0] == 200)
        assert healthy(role)
    api_env = containers.env("api", compose["api"]["environment"])
    assert "Hello from attemptlog" in output_of(DEPLOY / "smoke-test.sh", env=api_env, cwd=containers.stack.folder)


def test_the_kubernetes_pods_pass_their_probes_and_raise_alerts(manifests, containers, task):
    objects = list(yaml.safe_load_all(manifests))
    config = next(it["data"] for it in objects if it["kind"] == "ConfigMap")
    assert config["ATTEMPTLOG_REPLICATION"] == "3"
    pods = {
        it["metadata"]["name"].removeprefix("attemptlog-"): it["spec"]["template"]["spec"]["containers"][0]
        for it in objects
        if it["kind"] in ("Job", "Deployment")
    }
    secret = containers.stack.settings.jwt_secret.get_secret_value()
    for role in ("init", *ROLES):
        required = [it["secretRef"] for it in pods[role]["envFrom"][1:] if not it["secretRef"].get("optional")]
        env = config | {key: secret for source in required for key in SECRETS[source["name"]]}
        containers.start(role, pods[role]["args"], env)
    containers.running["init"].check()
    for role in ROLES:
        assert pods[role]["ports"] == [{"name": "http", "containerPort": int(IMAGE_ENV["ATTEMPTLOG_PORT"])}]
        for kind in ("startupProbe", "readinessProbe", "livenessProbe"):
            path, port = pods[role][kind]["httpGet"]["path"], containers.ports[role]
            containers.running[role].wait_until(lambda path=path, port=port: probe(port, path)[0] == 200)

    port = free_port()
    with prometheus(containers.stack.folder, port, [containers.ports[role] for role in ROLES]) as server:
        server.wait_until(lambda: active_alerts(port) == set())
        assert containers.running["writer"].stop() == 0
        containers.stack.cli("publish", "-", stdin=json.dumps(command("register", task))).check_returncode()
        expected = {"AttemptlogWritersStopped", "AttemptlogPartitionStalled"}
        eventually(lambda: active_alerts(port), lambda alerts: alerts == expected)


def prometheus(folder, port, targets):
    config = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(DEPLOY / "prometheus" / "alerts.yml")],
        "scrape_configs": [{"job_name": "all", "static_configs": [{"targets": [f"127.0.0.1:{it}" for it in targets]}]}],
    }
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    argv = [tool("prometheus"), f"--web.listen-address=127.0.0.1:{port}"]
    return Child(argv, cwd=folder, log=folder / "prometheus.log")


def active_alerts(port):
    """None until every rule has been evaluated without error."""
    status, text = probe(port, "/api/v1/rules")
    rules = [rule for group in json.loads(text)["data"]["groups"] for rule in group["rules"]] if status == 200 else []
    if {rule["health"] for rule in rules} != {"ok"}:
        return None
    return {rule["name"] for rule in rules if rule["state"] != "inactive"}
