"""The optional SASL_SSL listener: its users and certificates."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from attemptlog.launcher.child import Child
from attemptlog.launcher.folder import ServerFolder
from attemptlog.launcher.ports import LOOPBACK

CA_FILE = "ca.pem"
_KEY_STORE = "broker.pem"
_OPENSSL_CONFIG = f"""\
[req]
distinguished_name = name
[name]
[authority]
basicConstraints = critical, CA:true
keyUsage = critical, keyCertSign
subjectKeyIdentifier = hash
[broker]
basicConstraints = critical, CA:false
keyUsage = critical, digitalSignature, keyEncipherment
extendedKeyUsage = serverAuth
subjectAltName = IP:{LOOPBACK}, DNS:localhost
authorityKeyIdentifier = keyid
"""


@dataclass(frozen=True)
class KafkaSecurity:
    """`users` maps names to passwords, each good for SCRAM-SHA-512 and PLAIN.

    With `acls`, these users may do only what an ACL allows. Clients of the plaintext listener may do anything.
    """

    users: Mapping[str, str] = field(repr=False)
    acls: bool = False

    def __post_init__(self) -> None:
        if not self.users:
            raise ValueError("KafkaSecurity needs at least one user.")
        # Kafka's JAAS and --add-scram parsers cannot carry every character.
        for name, password in self.users.items():
            if not re.fullmatch(r"[A-Za-z0-9_-]+", name):
                raise ValueError(f"The user name {name!r} may hold only letters, digits, '_' and '-'.")
            if not re.fullmatch(r"[A-Za-z0-9_.+/@!-]+", password):
                raise ValueError(f"The password of {name} may hold only letters, digits and any of _.+/@!-")

    def broker_properties(self, folder: Path) -> dict[str, str]:
        accounts = " ".join(f'user_{name}="{password}"' for name, password in self.users.items())
        modules = "org.apache.kafka.common.security"
        properties = {
            "sasl.enabled.mechanisms": "SCRAM-SHA-512,PLAIN",
            "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": f"{modules}.scram.ScramLoginModule required;",
            "listener.name.sasl_ssl.plain.sasl.jaas.config": f"{modules}.plain.PlainLoginModule required {accounts};",
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": str(folder / _KEY_STORE),
        }
        if self.acls:
            properties["authorizer.class.name"] = "org.apache.kafka.metadata.authorizer.StandardAuthorizer"
            properties["super.users"] = "User:ANONYMOUS"
        return properties

    def format_arguments(self) -> list[str]:
        """SCRAM users live in the cluster's metadata, so they are written when its storage is formatted."""
        return [
            f"--add-scram=SCRAM-SHA-512=[name={name},password={password}]"
            for name, password in sorted(self.users.items())
        ]


def ensure_certificates(folder: ServerFolder) -> None:
    """Make a certificate authority and a broker certificate, once. The authority's key is not kept."""
    if (folder.path / _KEY_STORE).exists():
        return
    folder.write("openssl.cnf", _OPENSSL_CONFIG)
    new_key = "req -config openssl.cnf -newkey rsa:2048 -nodes -sha256"
    try:
        for arguments in (
            f"{new_key} -x509 -extensions authority -days 3650 -subj /CN=attemptlog-local-ca -keyout ca.key "
            f"-out {CA_FILE}",
            f"{new_key} -subj /CN=localhost -keyout broker.key -out broker.csr",
            f"x509 -req -sha256 -in broker.csr -CA {CA_FILE} -CAkey ca.key -set_serial 2 -days 3650 "
            "-extfile openssl.cnf -extensions broker -out broker.crt",
        ):
            Child(["openssl", *arguments.split()], log=folder.path / "setup.log", cwd=folder.path).check()
        folder.write(_KEY_STORE, "".join((folder.path / part).read_text() for part in ("broker.key", "broker.crt")))
    finally:
        for leftover in ("openssl.cnf", "ca.key", "broker.key", "broker.csr", "broker.crt"):
            (folder.path / leftover).unlink(missing_ok=True)
