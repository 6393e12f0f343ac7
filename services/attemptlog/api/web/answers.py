"""What the page's routes have in common."""

from datetime import UTC, datetime

from pydantic import BaseModel, Field


class Answer(BaseModel):
    # The page counts from this, because the browser's clock may be wrong.
    now: datetime = Field(default_factory=lambda: datetime.now(UTC))
