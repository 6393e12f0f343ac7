"""What the page's routes have in common."""

from datetime import datetime

from pydantic import BaseModel, Field

from attemptlog.base import clock


class Answer(BaseModel):
    # The page counts from this, because the browser's clock may be wrong.
    now: datetime = Field(default_factory=clock.now)
