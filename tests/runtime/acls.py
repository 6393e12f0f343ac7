"""The table of ACLs in docs/operations.md, so that what is tested is what is documented."""

from pathlib import Path
from typing import NamedTuple

from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.protocol.admin import CreateAclsRequest

OPERATIONS_PAGE = Path(__file__).parents[2] / "docs" / "operations.md"
# Codes of Kafka's protocol.
_OPERATIONS = {"Read": 3, "Write": 4, "Create": 5, "Delete": 6, "Describe": 8, "DescribeConfigs": 10}
_TOPIC, _GROUP, _LITERAL, _ALLOW = 2, 3, 3, 3


class Acl(NamedTuple):
    role: str
    kind: int
    name: str
    operation: int


def documented_acls():
    section = OPERATIONS_PAGE.read_text().split("## Kafka ACLs")[1].split("\n## ")[0]
    heading, _, *rows = (line.split("|")[1:-1] for line in section.splitlines() if line.startswith("|"))
    return [
        Acl(role.strip(), _GROUP if "group" in column else _TOPIC, column.split("`")[1], _OPERATIONS[operation])
        for role, *cells in rows
        for column, cell in zip(heading[1:], cells, strict=True)
        for operation in cell.replace(",", " ").split()
    ]


async def grant(bootstrap_servers, prefix):
    admin = AIOKafkaAdminClient(bootstrap_servers=bootstrap_servers)
    await admin.start()
    try:
        for role, kind, name, operation in documented_acls():
            request = CreateAclsRequest(kind, f"{prefix}.{name}", _LITERAL, f"User:{role}", "*", operation, _ALLOW)
            assert (await admin._send_request(request)).creation_responses[0][0] == 0
    finally:
        await admin.close()
