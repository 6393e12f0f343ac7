"""Putting commands in a partition, and having a writer decide them."""

import json

from attemptlog.log.interface import Message, in_batches


async def publish(log, commands):
    messages = [Message(json.dumps(each).encode()) for each in commands]
    first = min([await log.append("commands", 0, batch) for batch in in_batches(messages)])
    return [record async for batch in log.scan("commands", 0, range(first, first + len(messages))) for record in batch]


async def decide(writer, log, *commands):
    return await writer.write(await publish(log, commands))
