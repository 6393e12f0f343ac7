"""What must hold after the faults."""

from collections import Counter, defaultdict

from attemptlog import Decision
from attemptlog.log.decisions import read_chain
from attemptlog_events.chain import Chain, Checkpoint
from attemptlog_events.records import Forwarded

# The writer does not remember the ids of these, since repeating them is harmless.
_REPEATABLE = ("start", "heartbeat")


async def read_stream(log):
    """The accepted records, and the number of others that the topic holds."""
    records, stored = [], 0
    for partition, held in (await log.bounds("decisions", range(log.partitions))).items():
        stored += len(held)
        async for accepted in read_chain(log, Chain(Checkpoint.genesis(partition)), held.stop):
            records += [item.record for item in accepted]
    return records, stored - len(records)


def violations(replies, records, published):
    """`published` holds the offsets of each partition of the commands."""
    decisions = [record for record in records if isinstance(record, Decision)]
    return [
        *_changed_replies(replies, decisions),
        *_repeated_commands(decisions),
        *_doubled_tries(decisions),
        *_undecided_commands(records, published),
    ]


def _changed_replies(replies, decisions):
    stored = {decision.origin: decision.to_json() for decision in decisions}
    for reply in replies:
        if stored.get(reply.origin) != reply.to_json():
            yield f"a client was told {reply.to_json()}, but the stream has {stored.get(reply.origin)}"


def _repeated_commands(decisions):
    for origin, count in Counter(decision.origin for decision in decisions).items():
        if count > 1:
            yield f"the command at {origin} was decided {count} times"
    applied = (it.command_id for it in decisions if it.outcome == "applied" and it.type not in _REPEATABLE)
    for command_id, count in Counter(applied).items():
        if count > 1 and command_id is not None:
            yield f"command {command_id} was applied {count} times"


def _doubled_tries(decisions):
    attempts, archived = defaultdict(set), defaultdict(list)
    for decision in decisions:
        for attempt in filter(None, (decision.live, decision.archived)):
            attempts[decision.task, attempt.try_number].add(attempt.attempt_id)
        if decision.archived is not None:
            archived[decision.task].append(decision.archived.try_number)
    for (task, try_number), ids in attempts.items():
        if len(ids) > 1:
            yield f"try {try_number} of {task} has {len(ids)} attempts"
    for task, tries in archived.items():
        if tries != list(range(1, len(tries) + 1)):
            yield f"{task} archived the tries {tries}"


def _undecided_commands(records, published):
    """Each record of the commands is decided, passed on, or a forwarded copy that came twice."""
    if len(records) != (count := sum(map(len, published.values()))):
        yield f"{count} commands were published, but the chains have {len(records)} records"
    passed_on = sum(isinstance(record, Forwarded) for record in records)
    arrived = sum(isinstance(record, Decision) and record.forwarded for record in records)
    if passed_on != arrived:
        yield f"{passed_on} commands were forwarded, but {arrived} were decided after forwarding"
