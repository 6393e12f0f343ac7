"""The commands that mint and revoke tokens."""

import asyncio
import getpass
import sys
import time
from datetime import UTC, datetime
from enum import StrEnum
from operator import itemgetter
from typing import TYPE_CHECKING, Annotated

import typer

from attemptlog.base.errors import BadInput
from attemptlog.base.settings import Settings
from attemptlog.cli.app import command
from attemptlog.cli.output import Format, Output, note, print_items
from attemptlog_events import limits
from attemptlog_events.reach import Reach
from attemptlog_events.times import format_time

if TYPE_CHECKING:
    from attemptlog.base.revocation import Revocation


class ScopeName(StrEnum):
    read = "read"
    worker = "worker"
    operator = "operator"


@command()
def token(
    settings: Settings,
    scope: Annotated[
        ScopeName | None, typer.Option(help="What the holder may do. Default: operator, or worker with --queue.")
    ] = None,
    subject: Annotated[str | None, typer.Option(help="Recorded as the actor. Default: your user name.")] = None,
    ttl: Annotated[int, typer.Option(min=1, max=10 * 365 * 86400, help="Its lifetime in seconds.")] = 30 * 86400,
    dag_id: Annotated[
        list[str] | None, typer.Option(metavar="GLOB", help="Limit it to the Dags that match. Repeatable.")
    ] = None,
    queue: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Limit a worker's token to this queue. Repeatable.")
    ] = None,
) -> None:
    """Mint a token. This needs ATTEMPTLOG_JWT_SECRET, and no service."""
    from attemptlog.base.tokens import Tokens

    try:
        reach = Reach(tuple(dag_id or ()), tuple(queue or ()))
    except ValueError as error:
        raise BadInput(str(error)) from None
    scope = scope or (ScopeName.worker if queue else ScopeName.operator)
    print(Tokens.from_settings(settings).mint(subject or _user_name(scope), scope.value, ttl, reach))


@command()
async def revoke(
    settings: Settings,
    which: Annotated[
        str | None, typer.Argument(metavar="[TOKEN]", help="The token, or - to read it from standard input.")
    ] = None,
    subject: Annotated[str | None, typer.Option(help="Revoke every token minted for this subject so far.")] = None,
    why: Annotated[str | None, typer.Option("--note", help="Kept with the revocation.")] = None,
    list_them: Annotated[bool, typer.Option("--list", help="List the revocations.")] = False,
    output: Output = Format.table,
) -> None:
    """Revoke a token, and the attempts' tokens that were minted with it. This writes to the log, and needs no API."""
    from attemptlog.log import open_log
    from attemptlog.log.revocations import record_revocation

    if [which is not None, subject is not None, list_them].count(True) != 1:
        raise BadInput("give one of these: the token to revoke, --subject NAME, or --list")
    if list_them:
        await _print_revocations(settings, output)
        return
    revocation = _revocation(sys.stdin.read() if which == "-" else which, subject, why)
    async with open_log(settings) as log:
        await record_revocation(log, revocation)
    if subject is not None:
        # A token's time is in whole seconds, and a replacement that is minted next must count as later.
        await asyncio.sleep(int(revocation.at) + 1 - time.time())
    what = "every token so far" if subject is not None else f"the token {revocation.token_id}"
    where = f"{settings.prefix}.layout on Kafka" if settings.kafka_bootstrap_servers else settings.embedded_log
    note(f"revoked {what} of {revocation.subject}; that is recorded in {where}, and holds within seconds")


def _revocation(text: str | None, subject: str | None, why: str | None) -> "Revocation":
    from attemptlog.base.revocation import Revocation
    from attemptlog.base.tokens import holder_of, require_subject

    if why is not None and not (len(why) <= limits.NAME_CHARACTERS and why.isprintable()):
        raise BadInput(f"--note takes up to {limits.NAME_CHARACTERS} printable characters")
    token_id = None
    if text is None:
        require_subject(subject or "")
    else:
        token_id, subject, _ = holder_of(text.strip()).issue
    return Revocation(time.time(), _user_name("unknown"), token_id, subject, why)


async def _print_revocations(settings: Settings, output: Format) -> None:
    from msgspec.structs import asdict

    from attemptlog.log import open_log
    from attemptlog.log.revocations import RevocationReader

    found: list[Revocation] = []
    async with open_log(settings) as log:
        await RevocationReader(log, found.append).load()
    items = (asdict(it) | {"at": format_time(datetime.fromtimestamp(it.at, UTC))} for it in found)
    print_items(items, {name: itemgetter(name) for name in ("at", "by", "subject", "token_id", "note")}, output)


def _user_name(fallback: str) -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return str(fallback)
