"""TLS, SASL and the documented ACLs, on a real broker."""

import asyncio
import json
import time

import pytest
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer
from pydantic import SecretStr

from attemptlog import Client
from attemptlog.base.errors import BadInput, Misconfigured, NotAllowed, Unavailable
from attemptlog.base.revocation import Revocation
from attemptlog.launcher import free_port
from attemptlog.log import open_log
from attemptlog.log.interface import Message
from attemptlog.log.kafka.connection import connection_options
from attemptlog.log.revocations import RevocationReader, record_revocation
from attemptlog.runtime.services import running as running_services
from attemptlog.testing import Stack
from attemptlog.tools.audit.run import audit
from attemptlog.tools.trim.run import trim
from tests.notifier.support import Receiver, failing
from tests.runtime.acls import grant
from tests.runtime.support import eventually, fatal_error, log_lines, scrape, soon, total, wait_until_ready
from tests.runtime.token_issuer import token_issuer
from tests.support.commands import command, retried_then_cleared, running
from tests.tools.trim.support import moment

pytestmark = pytest.mark.slow


class Secured:
    def __init__(self, stack, passwords):
        self.stack, self.passwords = stack, passwords
        self.ports = {"writer": free_port(), "projector": free_port(), "api": int(stack.url.rpartition(":")[2])}
        self.children = {role: self.spawn(role, "serve", role, f"--port={port}") for role, port in self.ports.items()}

    def spawn(self, user, *arguments, **env):
        login = {"ATTEMPTLOG_KAFKA_USERNAME": user, "ATTEMPTLOG_KAFKA_PASSWORD": self.passwords[user]}
        return self.stack.spawn(*arguments, env=login | env)

    def settings(self, user, **changes):
        login = {"kafka_username": user, "kafka_password": SecretStr(self.passwords[user])}
        return self.stack.settings.model_copy(update=login | changes)


@pytest.fixture(scope="module")
def secured(guarded, attemptlog_postgres, tmp_path_factory):
    stack = Stack(
        tmp_path_factory.mktemp("secured"),
        guarded.kafka.secure_bootstrap_servers,
        attemptlog_postgres,
        partitions=2,
        snapshot_every=1,
        log_level="debug",
        kafka_security_protocol="SASL_SSL",
        kafka_ca_file=guarded.kafka.ca_file,
        kafka_cert_file=guarded.certificate,
        kafka_key_file=guarded.key,
        kafka_username="init",
        kafka_password=guarded.passwords["init"],
    )
    asyncio.run(grant(guarded.kafka.bootstrap_servers, stack.settings.prefix))
    with stack:
        secured = Secured(stack, guarded.passwords)
        for role, child in secured.children.items():
            wait_until_ready(child, secured.ports[role])
        yield secured


def test_every_service_works_with_its_documented_rights(secured, task):
    stack = secured.stack
    assert all(decision.accepted for decision in stack.send_all(retried_then_cleared(task)))
    stack.wait_for(task, "success", try_number=3)
    owners = stack.http.get("/v1/status").raise_for_status().json()["partitions"]
    assert all(partition["writer"] and partition["projector"] for partition in owners)
    assert total(scrape(secured.ports["projector"]), "attemptlog_log_up") == 1


async def test_a_notifier_and_its_consumer_work_with_their_documented_rights(secured, task):
    port, pager = free_port(), Receiver()
    webhooks = json.dumps({"pager": pager.webhook(types=["failed"])})
    with pager, secured.spawn("notifier", "serve", "notifier", f"--port={port}", ATTEMPTLOG_WEBHOOKS=webhooks) as child:
        wait_until_ready(child, port)
        secured.stack.send_all(failing(task))
        child.wait_until(lambda: pager.events)
    assert pager.secret not in child.log.read_text() and "hidden-path" not in child.log.read_text()
    async with open_log(secured.settings("notifier")) as log:
        await log.trim("notifier", 0, 1)
    options = connection_options(secured.settings("consumer"))
    async with AIOKafkaConsumer(secured.stack.events_topic, auto_offset_reset="earliest", **options) as consumer:
        assert json.loads((await asyncio.wait_for(consumer.getone(), 90)).value)["specversion"] == "1.0"


async def test_the_writer_may_forward_and_prune_snapshots(secured, task):
    async with open_log(secured.settings("writer")) as log, asyncio.timeout(90):
        for partition in range(2):
            await log.append("commands", partition, [Message(json.dumps(command("register", task)).encode())])
        while not any(held.start for held in (await log.bounds("snapshots", range(2))).values()):
            await asyncio.to_thread(secured.stack.send, command("register", task))
    eventually(lambda: total(scrape(secured.ports["api"]), "attemptlog_writer_lag") == 0)


@pytest.mark.parametrize("mechanism", ["SCRAM-SHA-512", "PLAIN"])
async def test_the_client_gets_decisions(secured, task, mechanism):
    async with Client(settings=secured.settings("client", kafka_sasl_mechanism=mechanism)) as client:
        assert (await client.send_all(running(task)))[-1].live.state == "running"


@pytest.mark.parametrize("arguments", [["export"], ["audit"], ["rebuild"]], ids=" ".join)
def test_an_auditor_only_reads_the_log(secured, arguments):
    secured.spawn("auditor", *arguments).check()


async def test_trim_and_revoke_work_with_their_documented_rights(secured, task, tmp_path):
    secured.stack.send(command("register", task))
    async with running_services(secured.settings("notifier"), ["notifier"], None):
        assert (await trim(secured.settings("trim"), await moment(), patience=90)).commands > 0
    assert (await audit(secured.settings("auditor"), tmp_path)).findings == []
    async with open_log(secured.settings("revoke")) as log:
        await record_revocation(log, Revocation(time.time(), "ana", subject="bo"))
        heard = []
        await RevocationReader(log, heard.append).load()
    assert [it.subject for it in heard] == ["bo"]


@pytest.mark.parametrize(("user", "stream"), [("client", "decisions"), ("api", "decisions"), ("auditor", "commands")])
async def test_a_write_without_the_right_is_refused(secured, user, stream):
    async with open_log(secured.settings(user)) as log:
        with pytest.raises(NotAllowed, match=r"Kafka refused .*AuthorizationFailed"):
            await log.append(stream, 0, [Message(b"{}")])


def test_a_service_without_the_right_to_its_group_stops(secured):
    assert "GroupAuthorizationFailed" in fatal_error(secured.spawn("api", "serve", "projector"), 1)


def test_a_wrong_password_stops_a_service(secured):
    child = secured.spawn("writer", "serve", "writer", ATTEMPTLOG_KAFKA_PASSWORD="not-the-password")
    assert "Kafka refused the login of writer" in fatal_error(child, 1)
    assert "not-the-password" not in child.log.read_text()


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"kafka_ca_file": None}, Misconfigured, "not trusted.*ATTEMPTLOG_KAFKA_CA_FILE"),
        ({"kafka_ca_file": "absent.pem"}, BadInput, "cannot load ATTEMPTLOG_KAFKA_CA_FILE"),
        ({"kafka_password": None}, BadInput, "SASL needs"),
        ({"kafka_username": "nobody"}, NotAllowed, "refused the login of nobody"),
        ({"kafka_sasl_mechanism": "SCRAM-SHA-256"}, NotAllowed, "UnsupportedSaslMechanism"),
        ({"kafka_cert_file": None}, Unavailable, "client certificate"),
        ({"kafka_security_protocol": "PLAINTEXT"}, Unavailable, "check that it expects PLAINTEXT"),
        ({"prefix": "elsewhere"}, Misconfigured, "let this user read it"),
    ],
)
async def test_a_wrong_setting_is_named(secured, changes, error, message):
    with pytest.raises(error, match=message):
        async with Client(settings=secured.settings("client", **changes)):
            pass


async def test_the_documented_rights_name_an_open_transaction(secured, guarded):
    async def producers():
        return {it.labels["producer"] for it in scrape(secured.ports["projector"]) if "producer" in it.labels}

    producer = AIOKafkaProducer(bootstrap_servers=guarded.kafka.bootstrap_servers, transactional_id="billing")
    async with producer, producer.transaction():
        await producer.send_and_wait(secured.stack.commands_topic, b"{}", partition=0)
        await soon(producers, lambda found: found == {"billing"})


@pytest.fixture(scope="module")
def issuer(guarded):
    with token_issuer(guarded.passwords) as issuer:
        yield issuer


async def test_a_writer_logs_in_with_client_credentials_and_again_when_its_sessions_end(secured, guarded, issuer, task):
    oauth = {"kafka_sasl_mechanism": "OAUTHBEARER", "kafka_oauth_token_url": issuer.url, "kafka_oauth_scope": "kafka"}
    settings = secured.settings("writer", data=secured.stack.folder / "oauth", **oauth)
    plugged_in = {"kafka_oauth_provider": "tests.runtime.token_issuer:client_token", "kafka_oauth_extensions": "pool=a"}
    client_settings = secured.settings("client", kafka_sasl_mechanism="OAUTHBEARER", kafka_password=None, **plugged_in)
    assert secured.children["writer"].stop() == 0
    try:
        async with running_services(settings, ["writer"], None), Client(settings=client_settings, timeout=90) as client:
            while len(issuer.issued) < 4:
                assert (await client.send(command("register", task))).accepted
                await asyncio.sleep(0.2)
            assert (await client.send(command("schedule", task))).accepted
        assert issuer.issued[0] == ("writer", ["kafka"])
    finally:
        port = secured.ports["writer"]
        secured.children["writer"] = secured.spawn("writer", "serve", "writer", f"--port={port}")
        wait_until_ready(secured.children["writer"], port)


@pytest.mark.parametrize(
    ("path", "provider", "changes", "error", "message"),
    [
        ("/", None, {"kafka_password": SecretStr("wrong")}, NotAllowed, "answered 401.*invalid_client"),
        ("/", None, {"kafka_password": None}, BadInput, "needs the client's id and secret"),
        ("/busy", None, {}, Unavailable, "the token URL at 127.0.0.1 answered 503"),
        (None, None, {}, BadInput, "OAUTHBEARER needs either"),
        (None, "absent", {}, BadInput, "cannot load"),
        (None, "signed", {}, Unavailable, "the token provider .* failed: TypeError"),
        (None, "token_for_another_service", {}, NotAllowed, "refused the login.*invalid_token"),
    ],
)
async def test_a_failure_to_get_or_use_a_token_is_named(secured, issuer, path, provider, changes, error, message):
    source = {
        "kafka_oauth_token_url": path and issuer.url + path,
        "kafka_oauth_provider": provider and f"tests.runtime.token_issuer:{provider}",
    }
    with pytest.raises(error, match=message):
        async with Client(settings=secured.settings("client", kafka_sasl_mechanism="OAUTHBEARER", **source, **changes)):
            pass


def test_debug_logs_are_json_and_hold_no_secret(secured):
    stack = secured.stack
    database_password = stack.settings.database_url.get_secret_value().split(":")[2].split("@")[0]
    secrets = [
        *secured.passwords.values(),
        stack.token,
        stack.settings.jwt_secret.get_secret_value(),
        database_password,
    ]
    for child in secured.children.values():
        assert child.poll() is None
        assert log_lines(child)
        assert [secret for secret in secrets if secret in child.log.read_text()] == []
