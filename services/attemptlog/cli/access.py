"""The commands that mint and revoke tokens."""

import asyncio
import getpass
import json
import re
import sys
import time
from datetime import UTC, datetime
from enum import StrEnum
from operator import itemgetter
from typing import TYPE_CHECKING, Annotated, Any

import typer
from msgspec.structs import asdict

from attemptlog.base.errors import BadInput, NotAllowed
from attemptlog.base.settings import Settings
from attemptlog.cli.app import command
from attemptlog.cli.output import Columns, Format, Output, note, print_items
from attemptlog_events import limits
from attemptlog_events.reach import Reach
from attemptlog_events.times import format_time

if TYPE_CHECKING:
    from attemptlog.base.revocation import Revocation

_COLUMNS: Columns = {name: itemgetter(name) for name in ("at", "by", "subject", "token_id", "note")}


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
    # These are valid in a name, but more often a slip that leaves the token with no task.
    for flag, names in (("--dag-id", reach.dags), ("--queue", reach.queues)):
        for name in (name for name in names if "," in name):
            note(f"warning: {flag} {name!r} is one name with a comma in it; repeat {flag} to give several")
    for name in (name for name in reach.queues if "*" in name or "?" in name):
        note(f"warning: --queue {name!r} is one queue's exact name; only --dag-id takes a pattern")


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
    leaked = None if which is None else _token_in(which)
    revocation = _revocation(leaked, subject, why)
    async with open_log(settings) as log:
        await record_revocation(log, revocation)
    if subject is not None:
        # A token's time is in whole seconds, and a replacement that is minted next must count as later.
        await asyncio.sleep(int(revocation.at) + 1 - time.time())
    what = "every token so far" if subject is not None else f"the token {revocation.token_id}"
    where = f"{settings.prefix}.layout on Kafka" if settings.kafka_bootstrap_servers else settings.embedded_log
    note(f"revoked {what} of {revocation.subject}; that is recorded in {where}, and holds within seconds")
    if leaked is None:
        note("no list of tokens is kept, so check that name's spelling against the actors in `attemptlog decisions`")
    elif settings.jwt_secret is not None:
        _warn_unless_ours(settings, leaked)
    if output is not Format.table:
        print_items([_item(revocation)], _COLUMNS, output)


def _token_in(given: str) -> str:
    """As it was pasted or saved: perhaps in its header, or with a byte order mark."""
    if given == "-":
        raw = sys.stdin.buffer.read()
        given = raw.decode(json.detect_encoding(raw), errors="replace")
    found = re.fullmatch(r"[\s\ufeff]*(?:authorization:\s*)?(?:bearer\s+)?(\S*)\s*", given, re.IGNORECASE)
    if found is None:
        raise BadInput("give one token at a time, with no space or line break in it; nothing was revoked")
    return found[1]


def _warn_unless_ours(settings: Settings, leaked: str) -> None:
    """Revoking a token in the wrong deployment succeeds, and leaves it working in its own."""
    from attemptlog.base.tokens import Tokens

    try:
        Tokens.from_settings(settings).verify(leaked)
    except (NotAllowed, BadInput) as error:
        note(f"warning: {error}; if it still works somewhere, revoke it with that deployment's settings")


def _revocation(text: str | None, subject: str | None, why: str | None) -> "Revocation":
    from attemptlog.base.revocation import Revocation
    from attemptlog.base.tokens import holder_of, require_subject

    if why is not None and not (len(why) <= limits.NAME_CHARACTERS and why.isprintable()):
        raise BadInput(f"--note takes up to {limits.NAME_CHARACTERS} printable characters")
    token_id = None
    if text is None:
        require_subject(subject or "")
    else:
        token_id, subject, _ = holder_of(text).issue
    return Revocation(time.time(), _user_name("unknown"), token_id, subject, why)


async def _print_revocations(settings: Settings, output: Format) -> None:
    from attemptlog.log import open_log
    from attemptlog.log.revocations import RevocationReader

    found: list[Revocation] = []
    async with open_log(settings) as log:
        await RevocationReader(log, found.append).load()
    print_items(map(_item, found), _COLUMNS, output)


def _item(revocation: "Revocation") -> dict[str, Any]:
    return asdict(revocation) | {"at": format_time(datetime.fromtimestamp(revocation.at, UTC))}


def _user_name(fallback: str) -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return str(fallback)
