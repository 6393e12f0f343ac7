"""The benchmarks' own side, at a tiny size. Nothing here asserts a speed."""

from contextlib import ExitStack

import pytest

from benchmarks import http_suite, stream_load
from benchmarks.deployment import deployed
from benchmarks.failure import BenchmarkFailed
from benchmarks.http_load import back_to_back
from benchmarks.stack import Servers


def test_loads_count_only_if_answers_and_tables_agree(attemptlog_kafka, attemptlog_postgres, tmp_path):
    servers = Servers(tmp_path, ExitStack())
    servers.bootstrap_servers = attemptlog_kafka
    servers.database_url = attemptlog_postgres
    with deployed(servers, "api+writer+projector", partitions=2) as deployment:
        suite = http_suite.HttpSuite("attemptlog", deployment)
        as_airflow = http_suite.HttpSuite("with Airflow's tokens", deployment, deployment.queue_as_airflow)
        assert suite.mixed(4, 0.2).requests >= 5 <= as_airflow.mixed(4, 0.2).requests
        assert set(suite.one_connection(0.1)) == {"start", "heartbeat", "finish"}
        suite.check(as_airflow)
        assert stream_load.run_life_cycles(deployment, 100).commands == 100

        # The tables now hold successes that the suite never saw answered.
        with pytest.raises(BenchmarkFailed, match="successes and heartbeats in the tables"):
            suite.check(as_airflow)
        [never_started] = deployment.queue(1)
        with pytest.raises(BenchmarkFailed, match="heartbeat was answered 409"):
            suite.run(1, [back_to_back([never_started.heartbeat])])
