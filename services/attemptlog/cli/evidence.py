"""The commands `evidence` and `verify`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from attemptlog.base.errors import AttemptlogError
from attemptlog.base.settings import Settings
from attemptlog.cli import options
from attemptlog.cli.app import command
from attemptlog.cli.audit import Saved
from attemptlog.cli.output import Format, Output, amount, note, print_json, print_table, printable
from attemptlog.cli.read import explained, print_story
from attemptlog.tools.command_file import source_name
from attemptlog_events.times import format_time

if TYPE_CHECKING:
    from attemptlog.tools.evidence.lines import Header
    from attemptlog.tools.evidence.retrial import Retrial

_MEANING = """\
This proves that the key's holder signed exactly these lines, and that each decision follows from its command.
It does not prove that the signer left nothing out, that the stream was not rewritten before, or that an actor's
name is true. With access to the stream, `attemptlog audit --since-head HEAD` shows that it still holds this head."""


@command()
async def evidence(
    settings: Settings,
    task: options.TaskPath,
    key: Annotated[Path, typer.Option(metavar="PRIVATE.pem", help="An Ed25519 private key.", show_default=False)],
    map_index: options.MapIndex = None,
    saved: Saved = None,
) -> None:
    """Print a signed bundle of a task's commands, decisions and log digests, for `verify`."""
    from attemptlog.cli.audit_report import progress
    from attemptlog.tools.evidence.bundle import write_bundle
    from attemptlog.tools.evidence.signing import read_private_key

    named = options.parse_task(task, map_index)
    header, retrial = await write_bundle(settings, named, read_private_key(key), sys.stdout.buffer, progress, saved)
    if retrial.snapshot:
        note(_missing_records(header, retrial))
        if saved is None:
            note("If `trim --save` saved them, give `--saved` to put them in the bundle.")


@command()
def verify(
    file: Annotated[Path, typer.Argument(help="A bundle from `evidence`; - is standard input.", allow_dash=True)],
    key: Annotated[Path, typer.Option(metavar="PUBLIC.pem", help="The signer's public key.", show_default=False)],
    output: Output = Format.table,
) -> None:
    """Check a bundle's signature, decide its commands again and tell its story. Exit 1 if it was changed."""
    from attemptlog.tools.evidence.bundle import verify_bundle
    from attemptlog.tools.evidence.signing import NotVerified, read_public_key

    try:
        header, retrial = verify_bundle(file, read_public_key(key))
    except NotVerified as error:
        if output in (Format.json, Format.jsonl):
            print_json({"ok": False, "problem": printable(error)}, indent=output is Format.json)
        raise AttemptlogError(f"{source_name(file)} is NOT verified: {error}") from None
    if output is Format.table:
        _print_for_people(header, retrial)
    elif output is Format.csv:
        print_story(retrial.decisions, output)
        if retrial.snapshot:
            note(_missing_records(header, retrial))
    else:
        about = {name: getattr(header, name) for name in ("task", "stream_id", "made_at", "head", "snapshot_head")}
        found = {"commands": retrial.commands, "decisions": list(map(explained, retrial.decisions))}
        print_json({"ok": True} | about | found | {"logs": _logs(retrial)}, indent=output is Format.json)


def _print_for_people(header: "Header", retrial: "Retrial") -> None:
    print(printable(f"{header.task}, in the stream {header.stream_id}, signed at {format_time(header.made_at)}"))
    print(printable(f"Head: {header.head}"))
    if header.snapshot_head:
        print(printable(_missing_records(header, retrial)))
    attempts = filter(None, (line.archived or line.state for line in retrial.snapshot))
    for attempt in sorted(attempts, key=lambda it: it.try_number):
        print(f"  In the snapshot, try {attempt.try_number} is {attempt.state or 'null'}.")
    if retrial.decisions:
        print()
        print_story(retrial.decisions, Format.table)
    print("\nLogs:" + ("" if retrial.log_digests else " no digest was recorded"))
    if logs := _logs(retrial):
        print_table(("try", "dispatch", "attempt", "bytes", "sha256"), [list(log.values()) for log in logs])
    if retrial.commands:
        print(f"\nOK: the signature holds, and {amount(retrial.commands, 'command')} gave the recorded decisions.")
    else:
        print("\nOK: the signature holds, but the bundle has only a snapshot, and no command to decide again.")
    print(_MEANING)


def _logs(retrial: "Retrial") -> list[dict[str, Any]]:
    return [
        {"try_number": it.try_number, "dispatch": int(it.key)}
        | {name: it.value[name] for name in ("attempt_id", "size", "sha256")}
        for it in retrial.log_digests
    ]


def _missing_records(header: "Header", retrial: "Retrial") -> str:
    gone = f"Records up to {header.snapshot_head} were trimmed or have expired."
    if retrial.snapshot:
        return f"{gone} What they left is taken on trust from a snapshot."
    return f"{gone} By their snapshot, this task began after them."
