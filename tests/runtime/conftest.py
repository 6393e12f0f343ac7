import secrets
import subprocess
from types import SimpleNamespace

import pytest

from attemptlog.launcher import KafkaSecurity, LocalKafka
from tests.runtime.acls import documented_acls
from tests.runtime.token_issuer import broker_settings


@pytest.fixture(scope="session")
def guarded(tmp_path_factory):
    """A broker of our own. Its SASL_SSL listener wants a client certificate, and has a user for each role."""
    folder = tmp_path_factory.mktemp("guarded")
    certificate, key = folder / "client.pem", folder / "client.key"
    request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=client", "-days", "2"]
    subprocess.run([*request, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    passwords = {role: secrets.token_hex(12) for role in {acl.role for acl in documented_acls()}}
    properties = {
        "listener.name.sasl_ssl.ssl.client.auth": "required",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": str(certificate),
        # The default is 6 s, for which a killed broker must wait before it can register again.
        "broker.session.timeout.ms": "3000",
    }
    oauth, jvm_options = broker_settings(folder)
    security = KafkaSecurity(passwords, acls=True)
    with LocalKafka(
        folder / "kafka", security=security, properties=properties | oauth, jvm_options=jvm_options
    ) as kafka:
        yield SimpleNamespace(kafka=kafka, passwords=passwords, certificate=certificate, key=key)
