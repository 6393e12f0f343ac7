"""GET /v1/pending, where the scheduler waits to hear of attempts that it may have to schedule."""

from typing import Annotated

from fastapi import APIRouter, Query, Request
from pydantic import BaseModel, Field

from attemptlog.api.shared.auth import Reader
from attemptlog.api.shared.context import Context
from attemptlog.api.shared.polls import LONGEST_WAIT
from attemptlog.api.v1.offers.board import board_of
from attemptlog.api.v1.offers.waiting import long_poll

router = APIRouter(prefix="/v1")


class Pending(BaseModel):
    partitions: list[int] = Field(description="Where the tables may show an attempt that has become pending")
    cursor: str


@router.get("/pending")
async def wait_for_pending(
    request: Request,
    context: Context,
    _: Reader,
    cursor: Annotated[str, Query(pattern=r"^([0-9]{1,18}(\.[0-9]{1,18})*)?$", description="The last answer's")] = "",
    wait: Annotated[float, Query(ge=0, le=LONGEST_WAIT, description="Seconds to wait if there is none")] = 0,
) -> Pending:
    """A hint of when to read the tables. It knows only of decisions since this API was first asked."""
    board, given = board_of(request, context), dict(enumerate(map(int, cursor.split(".") if cursor else ())))
    journal, seen = board.journal, [given.get(partition, 0) for partition in range(context.log.partitions)]

    def unseen() -> list[int]:
        return [partition for partition, latest in journal.pending.items() if latest and latest[-1] > seen[partition]]

    async def look() -> list[int]:
        projected = await board.projected() if unseen() else {}
        found = [it for it in unseen() if any(seen[it] < at <= projected.get(it, 0) for at in journal.pending[it])]
        for partition in found:
            seen[partition] = projected[partition]
        return found

    found = await long_poll(request, wait, look, lambda: journal.pending_news, lambda: bool(unseen()))
    return Pending(partitions=sorted(found or ()), cursor=".".join(map(str, seen)))
