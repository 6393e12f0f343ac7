"""A task's decisions as the lines of its history."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Final, NamedTuple

from attemptlog.explain.decisions import explain
from attemptlog.explain.words import counted, moment, seconds
from attemptlog_events.records import Decision

_WAITS: Final = frozenset({"up_for_retry", "up_for_reschedule", "deferred", "awaiting_input", "restarting"})


class Line(NamedTuple):
    decision: Decision
    text: str


def story(decisions: Iterable[Decision]) -> Iterator[Line]:
    """Like heartbeats that were rejected in a row make one line, and a line that ends a wait says how long it was."""
    entered: Decision | None = None
    for are_heartbeats, run in groupby(decisions, lambda it: it.type == "heartbeat" and not it.accepted):
        if are_heartbeats:
            yield from _folded(run)
            continue
        for decision in run:
            text = explain(decision)
            if entered is None or _state(entered) != _state(decision):
                if entered is not None and _state(entered) in _WAITS:
                    waited = seconds((decision.at - entered.at).total_seconds())
                    text += f" It had been {_state(entered)} for {waited}."
                entered = decision
            yield Line(decision, text)


def _state(decision: Decision) -> str | None:
    return None if decision.live is None else decision.live.state


def _folded(heartbeats: Iterable[Decision]) -> Iterator[Line]:
    alike: dict[str, tuple[Decision, Decision, int]] = {}
    for decision in heartbeats:
        text = explain(decision)
        first, _, repeats = alike.get(text, (decision, decision, -1))
        alike[text] = (first, decision, repeats + 1)
    for text, (first, last, repeats) in alike.items():
        again = f" This happened {counted(repeats, 'more time')}, until {moment(last.at)}."
        yield Line(first, text + again if repeats else text)
