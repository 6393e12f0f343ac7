"""Everything that the report can say of a task."""

from dataclasses import dataclass, field
from typing import Final, Literal, NamedTuple

Level = Literal["converted", "anomaly", "left_alone", "not_imported"]

# In the report's order.
KINDS: Final[dict[str, tuple[Level, str]]] = {
    "retry_advanced": ("converted", "Waiting to retry: given the next try number"),
    "retry_archived": ("converted", "Failed before starting: archived, and given a new UUID and the next try number"),
    "cleared_advanced": ("converted", "Cleared: given the next try number"),
    "restart_restored": ("converted", "Restarting: the attempt that the process holds is live again"),
    "renumbered": ("converted", "The live try was not above the history: renumbered"),
    "active_at_try_zero": ("converted", "Active at try 0: now try 1"),
    "gap": ("anomaly", "Gaps in the history"),
    "history_at_try_zero": ("anomaly", "History at try 0: kept in the stream, not in the archive"),
    "history_unfinished": ("anomaly", "History without a finished state: archived as failed"),
    "duplicate_row": ("anomaly", "Identical rows: imported once"),
    "new_uuid": ("anomaly", "A missing or repeated UUID: replaced"),
    "value_past_limit": ("anomaly", "Values past a limit"),
    "policy_unknown": ("anomaly", "No retry policy found: the defaults apply"),
    "policy_of_other_version": ("anomaly", "Retry policy taken from another Dag version"),
    "run_unknown": ("anomaly", "No row in dag_run: no logical date"),
    "due_unknown": ("anomaly", "No due time found: due at once"),
    "exists": ("left_alone", "Tasks that exist here already"),
    "changed": ("left_alone", "Tasks that were imported earlier and have changed since, in Airflow or here"),
    "no_live_row": ("not_imported", "History without a live row"),
    "conflicting_rows": ("not_imported", "Rows that contradict each other"),
    "unknown_state": ("not_imported", "Unknown states"),
    "loop_iteration": ("not_imported", "Loop iterations are unsupported"),
    "region_unknown": ("not_imported", "No row in dynamic_region, which tells mapped tasks from loops"),
    "superseded": ("not_imported", "Tries of a replaced expansion whose numbers were used again"),
    "invalid": ("not_imported", "Tasks that no command can hold"),
    "rejected": ("not_imported", "Rejected by the writer"),
}


class Finding(NamedTuple):
    kind: str
    message: str


@dataclass
class Findings:
    """Those of one task."""

    found: list[Finding] = field(default_factory=list)

    def add(self, kind: str, message: str) -> None:
        self.found.append(Finding(kind, message))


class NotImportable(Exception):
    def __init__(self, kind: str, message: str) -> None:
        super().__init__(message)
        self.kind = kind
