"""Settings, versions and logs, none of which needs Airflow."""

import json
from configparser import ConfigParser

import pytest

import attemptlog.airflow
from attemptlog import BadInput
from attemptlog.airflow.log_reading import arranged
from attemptlog.airflow.options import Options, service_settings


def configured(queued_timeout=600, **ours):
    conf = ConfigParser()
    core = {"task_success_overtime": 20, "killed_task_cleanup_time": 60}
    others = {"scheduler": {"task_queued_timeout": queued_timeout}, "operators": {"default_queue": "default"}}
    conf.read_dict({"core": core, "attemptlog": ours} | others)
    return conf


def options(from_3_4=False, **settings):
    return Options.read(configured(**settings), supervisor_waits_for_cleanup=from_3_4)


@pytest.mark.parametrize(("from_3_4", "drain"), [(False, 30), (True, 70)])
def test_the_defaults_fit_airflows(from_3_4, drain):
    assert (options(from_3_4).drain, options(from_3_4).warnings()) == (drain, [])


@pytest.mark.parametrize(
    ("settings", "words"),
    [({"queued_timeout": 300}, "wait 340 s"), ({"drain": 5}, "cut short"), ({"heartbeat_timeout": 5}, "a restart")],
)
def test_timeouts_that_do_not_fit_get_a_warning(settings, words):
    (warning,) = options(**settings).warnings()
    assert words in warning


@pytest.mark.parametrize("text", ["soon", "0", "-1", "nan", "inf"])
def test_a_bad_timeout_is_refused(text):
    with pytest.raises(BadInput, match=r"\[attemptlog\] drain"):
        options(drain=text)


def test_a_task_overrides_the_policy_and_keeps_what_is_for_other_executors():
    config = {"attemptlog": {"fence": False, "heartbeat_timeout": 900}, "pod_override": object()}
    assert options().policy("w", "gpu", 2**40, config) == {
        "run": {"workload": "w", "fence": False},
        "queue": "gpu",
        "priority": 2**31 - 1,
        "heartbeat_timeout": 900,
        "run_timeout": None,
    }


@pytest.mark.parametrize("given", [{"fense": False}, {"fence": "no"}, False])
def test_a_bad_override_is_refused(given):
    with pytest.raises(BadInput, match="executor_config"):
        options().policy("w", None, 0, {"attemptlog": given})


def test_airflows_section_comes_before_the_variables(monkeypatch, tmp_path):
    monkeypatch.setenv("ATTEMPTLOG_DATA", str(tmp_path))
    monkeypatch.setenv("ATTEMPTLOG_URL", "http://variable")
    monkeypatch.delenv("ATTEMPTLOG_TOKEN", raising=False)
    with pytest.raises(BadInput, match="ATTEMPTLOG_TOKEN"):
        service_settings(configured())
    assert service_settings(configured(token="t")).url == "http://variable"
    assert service_settings(configured(token="t", url="http://section")).url == "http://section"


@pytest.mark.parametrize("version", ["3.2.2", "3.5.0", "3.30.1", "4.3.0"])
def test_an_airflow_that_it_was_not_run_on_is_refused(monkeypatch, version):
    monkeypatch.setattr("importlib.metadata.version", lambda name: version)
    with pytest.raises(BadInput, match=f"3.3 and 3.4, and not with {version}"):
        _ = attemptlog.airflow.AttemptlogExecutor


def test_the_supervisors_words_follow_the_tasks_own_lines():
    lines = arranged('starting\n{"event": "a\u2028b"}\n\n[attemptlog: fenced]\n{"event": "c"}\n')
    assert [json.loads(it)["event"] for it in lines] == ["a\u2028b", "c", "starting", "[attemptlog: fenced]"]
