"""The contract and the rules of attemptlog. Nothing here does I/O, reads a clock or draws a random number.

The names below are the public surface, together with the classes in `commands` and `events`.
"""

from attemptlog_events import commands, events
from attemptlog_events.chain import Chain, ChainBroken, Checkpoint
from attemptlog_events.commands import Command
from attemptlog_events.decide import RULES_VERSION, decide
from attemptlog_events.decoding import InvalidCommand, decode_command, encode_command
from attemptlog_events.evolve import evolve
from attemptlog_events.records import FORMAT_VERSION, Decision
from attemptlog_events.task import Task

__all__ = [
    "FORMAT_VERSION",
    "RULES_VERSION",
    "Chain",
    "ChainBroken",
    "Checkpoint",
    "Command",
    "Decision",
    "InvalidCommand",
    "Task",
    "commands",
    "decide",
    "decode_command",
    "encode_command",
    "events",
    "evolve",
]
