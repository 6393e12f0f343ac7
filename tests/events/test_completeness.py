"""Whoever adds a command, an event or a field hears here what else it needs."""

import base64
import json
from typing import get_args

from attemptlog_events import decode_command, events, ledger, version_1
from attemptlog_events.commands import LockCommand
from attemptlog_events.decide import _RULES, _WIDER_RULES
from attemptlog_events.decoding import COMMAND_TYPES
from attemptlog_events.evolve import _CHANGES
from attemptlog_events.policy import PolicyFields
from attemptlog_events.records import Decision, decode_record
from attemptlog_events.store import MemoryStore
from attemptlog_events.times import EPOCH
from tests.compatibility.stored import DATA
from tests.events import moves

# As the release with format 1 remembered {"type": "register", "task": d/r/t, "retries": 2, "command_id": "first"}.
RELEASED_RECEIPT = "a7937b64b8caa58f03721bb6bacf5c78e8bda2d7c2b36593"


def test_every_command_has_a_rule():
    to_tasks = {name for name, model in COMMAND_TYPES.items() if not issubclass(model, LockCommand)}
    assert sorted([*_RULES, *_WIDER_RULES]) == sorted(to_tasks)
    assert set(COMMAND_TYPES) - to_tasks == {"acquire", "release"}


def test_every_event_has_an_effect():
    assert set(_CHANGES) == set(get_args(events.Event))
    assert set(get_args(events.Event)) == set(events._Event.__subclasses__())


def test_every_policy_field_is_described():
    assert all(field.description for field in PolicyFields.model_fields.values())


def test_a_register_that_the_last_release_remembered_is_still_a_duplicate():
    store = MemoryStore()
    register = {"type": "register", "task": {"dag_id": "d", "run_id": "r", "task_id": "t"}, "retries": 2}
    ledger.settle(store, decode_command(json.dumps(register).encode()), EPOCH)
    released = events.CommandRemembered(bytes.fromhex(RELEASED_RECEIPT))
    store.put("d/r/t/-1", _CHANGES[type(released)](store.get("d/r/t/-1"), released))
    again = ledger.settle(store, decode_command(json.dumps(register | {"command_id": "first"}).encode()), EPOCH)
    assert again.reason == "duplicate"


def test_a_released_policy_registered_again_is_unchanged():
    lines = map(json.loads, (DATA / "format-1/topics.jsonl").read_text().splitlines())
    records = [(stream, partition, base64.b64decode(value)) for stream, partition, _, _, value, _ in lines]
    commands = [value for stream, partition, value in records if (stream, partition) == ("commands", 0)]
    chain = [decode_record(value) for stream, partition, value in records if (stream, partition) == ("decisions", 0)]
    first = next(it for it in chain if type(it) is Decision and it.type == "register")
    store = MemoryStore()
    ledger.restore(store, first)
    assert ledger.settle(store, decode_command(commands[first.link.command_offset]), first.at).outcome == "unchanged"


def test_version_1_knows_only_commands_that_exist():
    assert set(version_1.COMMANDS) < set(COMMAND_TYPES)


def test_the_table_of_moves_is_current():
    assert moves.PAGE.read_text() == moves.page(), "run: python -m tests.events.moves"
