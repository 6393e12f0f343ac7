"""The table of ACLs in docs/kafka.md, so that what is tested is what is documented."""

from pathlib import Path
from typing import NamedTuple

from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.protocol.admin import CreateAclsRequest

OPERATIONS_PAGE = Path(__file__).parents[2] / "docs" / "operations.md"
KAFKA_PAGE = OPERATIONS_PAGE.with_name("kafka.md")
# Codes of Kafka's protocol.
_OPERATIONS = {
    "Read": 3,
    "Write": 4,
    "Create": 5,
    "Delete": 6,
    "Describe": 8,
    "DescribeConfigs": 10,
    "AlterConfigs": 11,
}
_KINDS = {"": 2, "group": 3, "transactional id": 5}
_LITERAL, _ALLOW = 3, 3


class Acl(NamedTuple):
    role: str
    kind: int
    name: str
    operation: int


def documented_acls():
    section = KAFKA_PAGE.read_text().split("## ACLs")[1].split("\n## ")[0]
    return [acl for paragraph in section.split("\n\n") if paragraph.startswith("|") for acl in _acls_in(paragraph)]


def _acls_in(table):
    heading, _, *rows = (line.split("|")[1:-1] for line in table.splitlines())
    return [
        Acl(role.strip(), _KINDS[column.split("`")[0].strip()], column.split("`")[1], _OPERATIONS[operation])
        for role, *cells in rows
        for column, cell in zip(heading[1:], cells, strict=True)
        for operation in cell.replace(",", " ").split()
    ]


async def grant(bootstrap_servers, prefix):
    admin = AIOKafkaAdminClient(bootstrap_servers=bootstrap_servers)
    await admin.start()
    try:
        for role, kind, name, operation in documented_acls():
            resource = name if name == "*" else f"{prefix}.{name}"
            request = CreateAclsRequest(kind, resource, _LITERAL, f"User:{role}", "*", operation, _ALLOW)
            assert (await admin._send_request(request)).creation_responses[0][0] == 0
    finally:
        await admin.close()
