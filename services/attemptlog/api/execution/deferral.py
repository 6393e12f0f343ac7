"""The arguments with which a deferred task resumes, in Airflow's two encodings.

SDKs before 1.2 write and read only the wrapped one: `{"__type": "dict", "__var": {...}}`, at every depth. Later ones
write plain JSON, with `__classname__` objects for rich types, and read both.
"""

from collections.abc import Mapping
from typing import Any, Final

# The method name with which the SDK fails a task on purpose.
_FAIL: Final = "__fail__"
_COLLECTIONS: Final = {"builtins.tuple": "tuple", "builtins.set": "set", "builtins.frozenset": "set"}
_DATETIMES: Final = ("datetime.datetime", "pendulum.datetime.DateTime")
_DURATIONS: Final = ("datetime.timedelta", "pendulum.duration.Duration")


class _NoWrappedForm(Exception):
    pass


def resumption(deferral: Mapping[str, Any] | None, event: object) -> tuple[str | None, dict[str, Any] | None]:
    """The method to call and its arguments, with the event added in the encoding that they already have."""
    if deferral is None or not isinstance(method := deferral.get("next_method"), str):
        return None, None
    stored = deferral.get("next_kwargs") or {}
    if not isinstance(stored, dict):
        return _FAIL, {"error": "the deferral's next_kwargs is not a JSON object"}
    if _is_wrapped(stored):
        return method, _tagged("dict", _with_event(stored["__var"], _wrap(event, rich=False)))
    return method, _with_event(stored, event)


def wrap_for_old_worker(response: dict[str, Any]) -> None:
    """An argument that an old SDK cannot rebuild fails the task, which is better than handing it something else."""
    arguments = response["next_kwargs"]
    if arguments is None or _is_wrapped(arguments):
        return
    try:
        response["next_kwargs"] = _wrap(arguments, rich=True)
    except _NoWrappedForm as error:
        message = f"the deferral holds a {error}, which a Task SDK before 1.2 cannot read"
        response.update(next_method=_FAIL, next_kwargs=_tagged("dict", {"error": message}))


def _with_event(arguments: dict[str, Any], event: object) -> dict[str, Any]:
    # An attempt imported after its trigger fired has its event among the arguments already.
    return arguments | {"event": arguments.get("event") if event is None else event}


def _is_wrapped(arguments: dict[str, Any]) -> bool:
    return arguments.get("__type") == "dict" and isinstance(arguments.get("__var"), dict)


def _tagged(kind: str, content: object) -> dict[str, Any]:
    return {"__type": kind, "__var": content}


def _wrap(value: object, *, rich: bool) -> object:
    if isinstance(value, list):
        return [_wrap(item, rich=rich) for item in value]
    if not isinstance(value, dict):
        return value
    if rich and "__classname__" in value:
        return _wrap_rich(str(value["__classname__"]), value.get("__data__"))
    return _tagged("dict", {key: _wrap(item, rich=rich) for key, item in value.items()})


def _wrap_rich(classname: str, data: object) -> object:
    if classname in _COLLECTIONS and isinstance(data, list):
        return _tagged(_COLLECTIONS[classname], _wrap(data, rich=True))
    if classname in _DATETIMES and isinstance(data, dict) and "timestamp" in data:
        return _tagged("datetime", data["timestamp"])
    if classname in _DURATIONS:
        return _tagged("timedelta", data)
    raise _NoWrappedForm(classname)
