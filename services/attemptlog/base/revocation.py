"""What a revocation says, and which tokens a list of them refuses."""

import math
from typing import NamedTuple

from msgspec import Struct


class Issue(NamedTuple):
    """What a revocation can know a token by."""

    token_id: str
    subject: str | None
    at: float


class Revocation(Struct, frozen=True, omit_defaults=True):
    """Of the token with this id or, without one, of all that were minted for the subject up to `at`."""

    at: float
    by: str
    token_id: str | None = None
    subject: str | None = None
    note: str | None = None


class Revoked:
    def __init__(self) -> None:
        self._ids: set[str] = set()
        self._subjects: dict[str | None, float] = {}

    def add(self, revocation: Revocation) -> None:
        if revocation.token_id is not None:
            self._ids.add(revocation.token_id)
        elif (subject := revocation.subject) is not None:
            self._subjects[subject] = max(revocation.at, self._subjects.get(subject, 0))

    def __contains__(self, issue: Issue) -> bool:
        return issue.token_id in self._ids or issue.at <= self._subjects.get(issue.subject, -math.inf)
