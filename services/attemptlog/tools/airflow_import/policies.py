"""Retry policies, out of a serialized Dag."""

import zlib
from collections.abc import Iterator, Mapping
from typing import Any, Final

from attemptlog.tools.airflow_import import cells

_FIELDS: Final = {
    "retries": "retries",
    "retry_delay": "retry_delay",
    "max_retry_delay": "max_retry_delay",
    "retry_exponential_backoff": "retry_backoff",
}


def policies_in(row: Mapping[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each task's id and its policy, under our names. Raises ValueError for a row that is no serialized Dag."""
    try:
        data = row["data"] if "data" in row else cells.document(zlib.decompress(row["data_compressed"]))
        defaults = (data.get("client_defaults") or {}).get("tasks") or {}
        for wrapped in data["dag"]["tasks"]:
            task = wrapped.get("__var", wrapped)
            given = defaults | task | _unwrapped(task.get("partial_kwargs") or {})
            policy = {ours: _unwrapped(given[name]) for name, ours in _FIELDS.items() if given.get(name) is not None}
            if policy.get("retry_backoff") is True:
                policy["retry_backoff"] = 2
            yield str(task["task_id"]), policy
    except zlib.error as error:
        raise ValueError(f"data_compressed is damaged or cut off ({error})") from None
    except (LookupError, AttributeError, TypeError):
        raise ValueError("neither data nor data_compressed holds a Dag with its tasks") from None


def _unwrapped(value: Any) -> Any:
    return value["__var"] if isinstance(value, dict) and "__var" in value else value
