"""Every alert fires on its trouble and none on a healthy stream, by Prometheus's own test tool."""

import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

ALERTS = Path(__file__).parents[2] / "deploy" / "prometheus" / "alerts.yml"
MINUTES = 20


def steady(value):
    return f"{value}+0x{MINUTES}"


def growing(step):
    return f"0+{step}x{MINUTES}"


def briefly(value, otherwise="stale"):
    return f"_ _ _ {value} {otherwise}"


APPLIED = 'attemptlog_decisions_total{outcome="applied",reason=""}'
REJECTED = 'attemptlog_decisions_total{outcome="rejected",reason="not_running"}'
QUICK = 'attemptlog_decision_latency_seconds_bucket{le="0.1"}'
SLOW = 'attemptlog_decision_latency_seconds_bucket{le="5.0"}'
ANY_LATENCY = 'attemptlog_decision_latency_seconds_bucket{le="+Inf"}'
WRITER_LAG, PROJECTOR_LAG = 'attemptlog_writer_lag{partition="0"}', 'attemptlog_projector_lag{partition="0"}'
HALTED = 'attemptlog_partition_halted{service="writer",partition="0"}'
DISK_FAILING = 'attemptlog_writer_disk_failing{partition="0"}'
NO_WRITER = 'attemptlog_partition_stalled{partition="0",cause="no_writer"}'
BACKLOG, WORKERS = 'attemptlog_queue_backlog{queue="gpu"}', 'attemptlog_queue_workers{queue="gpu"}'
LONGEST_WAIT = 'attemptlog_queue_longest_wait_seconds{queue="gpu"}'
NOTIFIER = 'attemptlog_notifier_ready{partition="0"}'
WEBHOOK_BACKLOG = 'attemptlog_webhook_backlog{webhook="pager",partition="0"}'
WEBHOOK_DELAY = 'attemptlog_webhook_delay_seconds{webhook="pager",partition="0"}'

# Each series has a value a minute, in promtool's notation. A busy stream always has a few records on their way.
BUSY = {
    "attemptlog_log_up": steady(1),
    "attemptlog_database_up": steady(1),
    "attemptlog_restarting_longest_seconds": steady(20),
    **dict.fromkeys([APPLIED, QUICK, SLOW, ANY_LATENCY], growing(600)),
    **dict.fromkeys([WRITER_LAG, PROJECTOR_LAG], steady(3)),
    **dict.fromkeys([HALTED, DISK_FAILING], steady(0)),
    **dict.fromkeys([BACKLOG, LONGEST_WAIT, WORKERS, WEBHOOK_BACKLOG, WEBHOOK_DELAY], steady(2)),
    REJECTED: growing(5),
}
# These and the troubles are changes to BUSY. None takes a series away.
HEALTHY = {
    "busy": {},
    "at rest": {series: steady(0) for series in BUSY if not series.endswith("_up")},
    "a long queue that is being worked off": {BACKLOG: f"5000-100x{MINUTES}", LONGEST_WAIT: growing(60)},
    "a notifier": {NOTIFIER: steady(1)},
    "a handover": {NO_WRITER: briefly(1), WRITER_LAG: briefly(900, otherwise=3)},
}
TROUBLES = {
    "AttemptlogNotScraped": dict.fromkeys(BUSY),
    "AttemptlogLogUnreachable": {"attemptlog_log_up": steady(0)},
    "AttemptlogDatabaseUnreachable": {"attemptlog_database_up": steady(0)},
    "AttemptlogPartitionStalled": {NO_WRITER: steady(1)},
    "AttemptlogOpenTransaction": {
        'attemptlog_open_transaction{partition="0",producer="billing"}': steady(1),
        'attemptlog_partition_stalled{partition="0",cause="open_transaction"}': steady(1),
    },
    "AttemptlogPartitionHalted": {HALTED: steady(1)},
    "AttemptlogWriterDiskFailing": {DISK_FAILING: steady(1)},
    "AttemptlogWritersStopped": {
        APPLIED: steady(7),
        REJECTED: None,
    },
    "AttemptlogWriterBehind": {WRITER_LAG: steady(501)},
    "AttemptlogProjectorBehind": {PROJECTOR_LAG: steady(5001)},
    "AttemptlogSlowDecisions": {QUICK: steady(0)},
    "AttemptlogMalformedCommands": {'attemptlog_decisions_total{outcome="invalid",reason="invalid"}': growing(1)},
    "AttemptlogTaskStuckRestarting": {"attemptlog_restarting_longest_seconds": growing(60)},
    "AttemptlogBacklogGrowing": {BACKLOG: growing(10), LONGEST_WAIT: steady(600)},
    "AttemptlogQueueWithoutWorker": {WORKERS: steady(0), LONGEST_WAIT: growing(60)},
    "AttemptlogNotifierStopped": {NOTIFIER: briefly(1)},
    "AttemptlogWebhookBehind": {WEBHOOK_DELAY: growing(60)},
}


def rules():
    return [rule for group in yaml.safe_load(ALERTS.read_text())["groups"] for rule in group["rules"]]


def case(name, changes, firing):
    """Exactly these alerts fire, at one time or another."""
    ever_firing = f'group by (alertname) (max_over_time(ALERTS{{alertstate="firing"}}[{MINUTES}m]))'
    expected = [{"labels": f'{{alertname="{alert}"}}', "value": 1} for alert in firing]
    return {
        "name": name,
        "interval": "1m",
        "input_series": [{"series": series, "values": values} for series, values in (BUSY | changes).items() if values],
        "promql_expr_test": [{"expr": ever_firing, "eval_time": f"{MINUTES}m", "exp_samples": expected}],
    }


def unpack_promtool(folder):
    """From Debian or Ubuntu, without root. conda-forge's Prometheus comes without it."""
    (folder / "lists" / "partial").mkdir(parents=True)
    apt = ["apt-get", "-qq", "-o", f"Dir::State::Lists={folder / 'lists'}", "-o", f"Dir::Cache={folder}"]
    subprocess.run([*apt, "update"], check=True)
    # In Debian 12 it is part of the server's package.
    if subprocess.run([*apt, "download", "promtool"], cwd=folder).returncode:
        subprocess.run([*apt, "download", "prometheus"], cwd=folder, check=True)
    subprocess.run(["dpkg-deb", "-x", *folder.glob("*.deb"), folder], check=True)
    return folder / "usr" / "bin" / "promtool"


def test_every_alert_has_a_trouble_that_fires_it():
    assert sorted(rule["alert"] for rule in rules()) == sorted(TROUBLES)


@pytest.mark.slow
def test_each_trouble_fires_its_alert_alone_and_health_fires_none(tmp_path):
    cases = [case(name, changes, []) for name, changes in HEALTHY.items()]
    cases += [case(alert, changes, [alert]) for alert, changes in TROUBLES.items()]
    suite = {"rule_files": [str(ALERTS)], "evaluation_interval": "1m", "tests": cases}
    (tmp_path / "cases.yml").write_text(yaml.safe_dump(suite))
    promtool = shutil.which("promtool") or unpack_promtool(tmp_path)
    result = subprocess.run([promtool, "test", "rules", tmp_path / "cases.yml"], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
