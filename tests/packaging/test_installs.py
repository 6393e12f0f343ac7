"""Both packages, installed outside the checkout as a user would."""

import json
import os
import shutil
import subprocess
import sys
import tomllib
from dataclasses import asdict
from pathlib import Path

import pytest

from tests.support.sdk import sdk_python

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "services/client/pyproject.toml").read_text())["project"]
OWN_VARIABLES = ("ATTEMPTLOG_", "PYTHONPATH", "VIRTUAL_ENV")
WORK = """
import json, sys
from attemptlog import SyncClient, Task

task = Task(**json.loads(sys.argv[1]))
with SyncClient() as client:
    client.send_all([{"type": "register", "task": task}, {"type": "schedule", "task": task}])
    print(client.task(task, fresh=True).state)
"""


def run(*argv, cwd, check=True, **variables):
    env = {name: value for name, value in os.environ.items() if not name.startswith(OWN_VARIABLES)} | variables
    done = subprocess.run([str(word) for word in argv], cwd=cwd, env=env, capture_output=True, text=True, timeout=280)
    assert not (check and done.returncode), done.stderr
    return done


def uv(*arguments, cwd):
    return run(os.environ.get("UV") or shutil.which("uv"), *arguments, cwd=cwd)


def environment(folder, *requirements):
    uv("venv", "--no-project", "--python", sys.executable, "env", cwd=folder)
    uv("pip", "install", "--python", "env/bin/python", *requirements, cwd=folder)
    return folder / "env/bin/python"


def distributions(python):
    listed = uv("pip", "list", "--python", python, "--format", "json", cwd="/").stdout
    return {each["name"] for each in json.loads(listed)}


def work(python, stack, task, **variables):
    """The task's state after a program in that environment has sent commands for it."""
    variables = variables or {"ATTEMPTLOG_URL": stack.url, "ATTEMPTLOG_TOKEN": stack.token}
    return run(python, "-B", "-c", WORK, json.dumps(asdict(task)), cwd="/", **variables).stdout.strip()


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The packages' source as it is now, committed or not."""
    folder = tmp_path_factory.mktemp("repository")
    for name in ("events", "projections", "services"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, folder)
    for arguments in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "All"]):
        run("git", "-c", "user.name=Test", "-c", "user.email=test@example.com", *arguments, cwd=folder)
    return folder


@pytest.fixture(scope="module")
def wheels(repository, tmp_path_factory):
    """uv builds each from its source distribution, so those are tested too."""
    folder = tmp_path_factory.mktemp("wheels")
    for project in (repository, repository / "services/client"):
        uv("build", "--out-dir", folder, project, cwd=folder)
    return {wheel.name.partition("-")[0]: wheel for wheel in folder.glob("*.whl")}


@pytest.fixture(scope="module")
def light(wheels, tmp_path_factory):
    return environment(tmp_path_factory.mktemp("light"), wheels["attemptlog_client"])


def test_the_client_is_small_and_works_alone(light, embedded_stack, task):
    installed = distributions(light)
    assert len(installed) <= 20
    assert {name for name in installed if "attemptlog" in name} == {"attemptlog-client"}
    assert sum(file.stat().st_size for file in light.parents[1].glob("lib/**/*") if file.is_file()) < 25_000_000
    assert work(light, embedded_stack, task) == "scheduled"


def test_beside_a_data_folder_the_client_needs_no_settings(light, embedded_stack, task):
    assert work(light, embedded_stack, task, ATTEMPTLOG_DATA=str(embedded_stack.folder)) == "scheduled"


def test_the_client_has_every_public_name_the_version_and_no_entry_point(light):
    program = (
        "import attemptlog, importlib.metadata as installed; from attemptlog import *; from attemptlog_events import *;"
        "print(attemptlog.__version__, list(installed.distribution('attemptlog-client').entry_points))"
    )
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert run(light, "-c", program, cwd="/").stdout == f"{version} []\n"


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["-m", "attemptlog", "dev"], "install `attemptlog`"),
        (["-c", "from attemptlog.testing import Stack"], "install `attemptlog`"),
        (["-c", "import attemptlog.writer.service"], "install `attemptlog`"),
        (["-c", "import attemptlog_projections"], "install `attemptlog`"),
        (["-c", "import attemptlog; attemptlog.SyncClient('127.0.0.1:1').__enter__()"], "attemptlog-client[kafka]"),
    ],
)
def test_asking_the_client_for_more_names_what_to_install(light, arguments, advice):
    assert advice in run(light, *arguments, cwd="/", check=False).stderr.splitlines()[-1]


def test_the_client_from_git_reaches_kafka_with_its_oldest_dependencies(repository, attemptlog_stack, task, tmp_path):
    client = f"attemptlog-client[kafka] @ git+{repository.as_uri()}#subdirectory=services/client"
    python = environment(tmp_path, client, *(wanted.replace(">=", "==") for wanted in PROJECT["dependencies"]))
    assert "attemptlog" not in distributions(python)
    assert work(python, attemptlog_stack, task, ATTEMPTLOG_DATA=str(attemptlog_stack.folder)) == "scheduled"
    # The API would have named the token's subject.
    assert next(attemptlog_stack.client.decisions(task)).actor is None


@pytest.mark.sdk
def test_the_client_only_adds_to_an_airflow_environment(wheels, embedded_stack, task, tmp_path):
    airflow, wheel = sdk_python("1.3.2"), wheels["attemptlog_client"]
    plan = uv("pip", "install", "--dry-run", "--python", airflow, wheel, cwd=tmp_path).stderr.splitlines()
    assert [line for line in plan if line.startswith(" - ")] == []
    added = [line.removeprefix(" + ") for line in plan if line.startswith(" + ") and wheel.name not in line]
    # The environment is shared with other tests, so what is added goes beside it.
    uv("pip", "install", "--no-deps", "--python", airflow, "--target", "added", wheel, *added, cwd=tmp_path)
    variables = {"ATTEMPTLOG_DATA": str(embedded_stack.folder), "PYTHONPATH": str(tmp_path / "added")}
    assert work(airflow, embedded_stack, task, **variables) == "scheduled"


def test_the_full_package_works_alone_from_a_wheel_and_from_git(wheels, repository, tmp_path):
    python = environment(tmp_path, wheels["attemptlog"])
    assert "task_instance_history" in run(python.with_name("attemptlog"), "demo", cwd=tmp_path).stdout
    from_git = f"attemptlog @ git+{repository.as_uri()}"
    uv("pip", "install", "--python", python, "--reinstall-package", "attemptlog", from_git, cwd=tmp_path)
    assert PROJECT["version"] in run(python.with_name("attemptlog"), "--version", cwd=tmp_path).stdout
    assert {name for name in distributions(python) if "attemptlog" in name} == {"attemptlog"}
