"""Errors, in the shapes that Airflow's workers read."""

import json
from collections.abc import Iterable, Mapping
from typing import Any, Final

XCOM_REMEDY: Final = (
    "; keep a large value elsewhere and pass on its address, or set Airflow's [core] xcom_backend to an object-storage"
    " backend, which does that for you"
)


class Refusal(Exception):
    """Becomes the response `{"detail": detail}`. Workers act on the status."""

    def __init__(self, status: int, detail: object) -> None:
        super().__init__(status, detail)
        self.status = status
        self.detail = detail

    def to_json(self) -> bytes:
        return json.dumps({"detail": self.detail}, separators=(",", ":")).encode()


def as_refusal(error: Exception) -> Refusal:
    """What is not the caller's fault is 503, after which every SDK sends again. From 1.1.2, none does after a 429."""
    return error if isinstance(error, Refusal) else Refusal(503, str(error))


def refusal(status: int, reason: str, message: str | None, **extras: object) -> Refusal:
    return Refusal(status, {"reason": reason, "message": message, **extras})


def not_supported(what: str, status: int = 404) -> Refusal:
    return refusal(status, "not_supported", f"{what} is not supported by attemptlog; see docs/airflow-workers.md")


def malformed(problems: Iterable[Mapping[str, Any]]) -> Refusal:
    """Leaves out the input, which may be large, or may not be expressible in JSON at all."""
    return Refusal(422, [{name: problem[name] for name in ("loc", "msg", "type")} for problem in problems])
