"""Which `run`s are well formed, and which of those a worker admits."""

import json

import pytest

from attemptlog.base.errors import BadInput
from attemptlog.client.admission import Allowed
from attemptlog.client.runs import parse_run, read_run


def airflow(python, dag_file):
    return {"airflow": {"python": python, "dag_file": dag_file}}


@pytest.mark.parametrize(
    ("patterns", "run", "admitted"),
    [
        (["*"], {"argv": ["../anything", "at all"]}, True),
        (["python"], {"argv": ["python", "-c", "1"]}, True),
        (["python"], {"argv": ["python3"]}, False),
        (["/jobs/*"], {"argv": ["/jobs/a", "--fast"]}, True),
        (["/jobs/*"], {"argv": ["/jobs/../bin/sh"]}, False),
        (["python /jobs/*"], {"argv": ["python", "/jobs/a.py", "--fast"]}, True),
        (["python /jobs/*"], {"argv": ["python", "-c", "/jobs/a.py"]}, False),
        (["python job.py"], {"argv": ["python", "job.py", "--drop-all"]}, False),
        (["python job.py *"], {"argv": ["python", "job.py"]}, True),
        (["python job.py *"], {"argv": ["python job.py x/other"]}, False),
        (["'/my jöbs/[long-list]_*'"], {"argv": ["/my jöbs/l_1"]}, True),
        (["/env/python /dags/*"], airflow("/env/python", "/dags/a.py"), True),
        (["/env/python", "/dags/*"], airflow("/env/python", "/dags/a.py"), True),
        (["/env/python"], airflow("/env/python", "/tmp/a.py"), False),
        (["gzip app.log"], airflow("gzip", "app.log"), False),
        (["/dags/*"], airflow("/tmp/python", "/dags/a.py"), False),
    ],
)
def test_what_patterns_admit(patterns, run, admitted):
    allowed = Allowed(patterns)
    assert allowed.admits(read_run(run)) is admitted
    assert not admitted or any(all(text in json.dumps(run) for text in texts) for texts in allowed.fragments())


@pytest.mark.parametrize(
    "run",
    [
        {},
        {"argv": []},
        {"argv": "ls"},
        {"argv": ["a\0"]},
        {"argv": ["a"], "user": "root"},
        {"argv": ["a"], "cwd": "jobs"},
        {"argv": ["a"], "cwd": "/jobs/../etc"},
        {"argv": ["a"], "env": {"A=B": "c"}},
        {"argv": ["a"], "env": {"A\n": "c"}},
        {"argv": ["a"], "env": {"A": 1}},
        {"argv": ["a"], "env": {"attemptlog_fencing_token": "9"}},
        {"argv": ["a"], "final_exit_codes": [0]},
        {"argv": ["a"]} | airflow("p", "d"),
    ],
)
def test_a_run_that_is_not_understood_is_left_alone(run):
    assert read_run(run) is None


@pytest.mark.parametrize("pattern", ["", " ", "'unclosed"])
def test_a_bad_pattern_is_refused(pattern):
    with pytest.raises(BadInput, match="--allow"):
        Allowed([pattern])


@pytest.mark.parametrize(
    ("run", "objection"),
    [
        ({"cwd": "/data/a/b/"}, None),
        ({"cwd": "/srv"}, None),
        ({"cwd": "/srv/a"}, "--allow-cwd"),
        ({"cwd": "/database"}, "--allow-cwd"),
        ({"argv": ["./job"]}, None),
        ({"argv": ["./job"], "cwd": "/data/uploads"}, "relative path"),
        ({"argv": ["bin/../job"], "cwd": "/srv"}, "no --allow pattern"),
        (airflow("/env/python", "dag.py") | {"argv": [], "cwd": "/data/uploads"}, "relative path"),
        ({"env": {"DAY": "1", "APP_MODE": "fast", "PYTHONHASHSEED": "1"}}, None),
        ({"env": {"DAY": "1", "day": "1"}}, "variable day"),
        ({"env": {"APP_PASSWORD": "mine"}}, "--secret"),
    ],
)
def test_a_folder_and_variables_must_be_admitted_too(run, objection):
    patterns = ["/jobs/*", "./job", "/env/python dag.py"]
    allowed = Allowed(patterns, ["/data/*", "/srv/"], ["DAY", "APP_*", "PYTHONHASHSEED"], ["APP_PASSWORD"])
    found = allowed.objection(parse_run({"argv": ["/jobs/a"]} | run))
    assert found is None if objection is None else objection in found


@pytest.mark.parametrize("run", [{"cwd": "/"}, {"env": {"DAY": "1"}}])
def test_admitting_every_command_admits_no_folder_or_variable(run):
    assert not Allowed(["*"]).admits(parse_run({"argv": ["a"]} | run))


@pytest.mark.parametrize(
    "name", ["PATH", "LD_PRELOAD", "LD_LIBRARY_PATH", "BASH_ENV", "PYTHONPATH", "NODE_OPTIONS", "JAVA_TOOL_OPTIONS"]
)
def test_no_wildcard_admits_a_variable_that_loads_code(name):
    run = parse_run({"argv": ["a"], "env": {name: "/tmp", "INPUT_PATH": "/tmp"}})
    assert f"{name} can change what code runs" in Allowed(["a"], env=["*"]).objection(run)
    assert Allowed(["a"], env=["*", name]).admits(run)


def test_a_link_may_lead_elsewhere_only_where_the_pattern_spells_it_out(tmp_path):
    (inside := tmp_path / "release-1" / "job").mkdir(parents=True)
    (tmp_path / "current").symlink_to("release-1")
    (tmp_path / "current" / "alias").symlink_to("job")
    (tmp_path / "current" / "out").symlink_to(tmp_path)
    allowed = Allowed(["*"], cwd=[f"{tmp_path}/current/*"])
    assert {allowed.real_folder(f"{tmp_path}/current/{name}") for name in ("job", "alias")} == {str(inside)}
    with pytest.raises(BadInput, match="is a link to"):
        allowed.real_folder(f"{tmp_path}/current/out")
