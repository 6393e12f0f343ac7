"""What must be true of holds, locks and clocks. It is worked out from the decisions alone, with no rule's help."""

from collections import defaultdict
from datetime import timedelta

from attemptlog_events import events as ev
from attemptlog_events.records import Decision
from attemptlog_events.times import from_milliseconds
from tests.simulation.traffic import HEARTBEAT_TIMEOUT
from tests.simulation.world import require


def check_holds(world, broker, chains):
    _never_too_many(world, broker, chains)
    if not world.faults["log time jumps"]:
        for partition, chain in enumerate(chains):
            _one_wrong_time_does_no_harm(broker, partition, chain)


def _never_too_many(world, broker, chains):
    """Goes through all partitions' decisions in the order in which they were stored."""
    stored = [
        (broker.records["decisions"][partition][it.offset].timestamp, partition, it.offset, it.record)
        for partition, chain in enumerate(chains)
        for it in chain
        if isinstance(it.record, Decision)
    ]
    # The tokens of each held task's locks, and each lock's slots by token.
    held, slots = {}, defaultdict(dict)
    for *_, decision in sorted(stored):
        task = decision.task
        for event in decision.events:
            if type(event) is ev.HoldEnded:
                held.pop(task, None)
            elif type(event) is ev.SlotTaken:
                slots[event.slot.lock][event.slot.token] = event.slot
                require(len(slots[event.slot.lock]) <= event.slot.limit, "a lock is over its limit:", decision)
            elif type(event) is ev.SlotFreed:
                holder = slots[event.lock].pop(event.token).task
                require(held.get(holder, {}).get(event.lock) != event.token, "a slot in use was freed:", decision)
        if (decision.type, decision.outcome) == ("start", "applied"):
            require(task not in held, f"{task} has two holds:", decision)
            held[task] = decision.context.lock_tokens or {}
            for lock in world.locks.get(task, ()):
                slot = slots[lock].get(held[task].get(lock))
                started = (task, decision.live.attempt_id, decision.live.dispatch)
                require(
                    slot is not None and (slot.task, slot.attempt_id, slot.dispatch) == started,
                    f"{task} started without its slot of {lock}:",
                    decision,
                )


def _one_wrong_time_does_no_harm(broker, partition, chain):
    last_sign, true_times = {}, defaultdict(set)
    for source, (decision, _, _) in zip(broker.records["commands"][partition], chain, strict=True):
        if type(decision) is not Decision or decision.live is None:
            continue
        task, time = decision.task, broker.true_times.get(source.timestamp, source.timestamp)
        if decision.type in ("start", "heartbeat") and decision.outcome == "applied":
            last_sign[task] = time
        if time != source.timestamp:
            true_times[task].clear()
            continue
        true_times[task].add(time)
        if len(true_times[task]) >= 2:
            off = abs(decision.at - from_milliseconds(time))
            require(off < timedelta(seconds=1), f"the clock of {task} is still {off} off:", decision)
        # A new try begins with no doubt about its clock, so it takes two more records.
        if any(type(event) is ev.AttemptAllocated for event in decision.events):
            true_times[task].clear()
        if (decision.type, decision.outcome) == ("heartbeat-timeout", "applied"):
            # Each later version of the rules runs a millisecond ahead.
            silence = (time - last_sign[task]) / 1000 + 0.05
            require(silence >= HEARTBEAT_TIMEOUT, f"{task} was timed out after {silence:.2f} s:", decision)
