"""The choices of the search over who did what."""

from fastapi import APIRouter

from attemptlog.api.shared.auth import LimitedReader
from attemptlog_projections.decision_search import TYPES

router = APIRouter()


@router.get("/decision-types")
async def decision_types(caller: LimitedReader) -> list[str]:
    return sorted(TYPES)
