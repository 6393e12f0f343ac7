"""Which runs a worker asks for. Only `allow` gives a meaning to any key of a run; all else is the worker's affair."""

import re
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property

import msgspec

from attemptlog.client.admission import Allowed
from attemptlog.client.runs import AirflowTask, Run

Keys = dict[str, msgspec.Raw]


class _Policy(msgspec.Struct):
    run: msgspec.Raw


class _Program(msgspec.Struct):
    python: str
    dag_file: str


class _Command(msgspec.Struct):
    argv: tuple[str, ...] = ()
    airflow: _Program | None = None


class _FirstRun(msgspec.Struct, forbid_unknown_fields=True):
    """All that the workers of release 0.1 can read."""

    argv: tuple[str, ...] = ()
    airflow: AirflowTask | None = None
    fence: bool = True


def run_in(policy: str) -> msgspec.Raw:
    return msgspec.json.decode(policy, type=_Policy).run


@dataclass(frozen=True)
class RunFilter:
    allow: tuple[str, ...] = ()
    has: tuple[str, ...] = ()
    only: tuple[str, ...] = ()
    first_release: bool = False

    def mentions(self) -> tuple[tuple[str, ...], ...]:
        """Groups of plain texts. An admitted run holds all those of some group, which a database can check."""
        keys = (tuple(re.findall(r"\w+", key, re.ASCII)[:1]) for key in self.has)
        return (*self._allowed.fragments(), *keys) or ((),)

    def admits(self, policy: str) -> bool:
        run = run_in(policy)
        keys = msgspec.json.decode(run, type=Keys)
        if self.only and not all(self._is_known(key, value) for key, value in keys.items()):
            return False
        return not (self.allow or self.has) or not keys.keys().isdisjoint(self.has) or self._is_allowed(run)

    @cached_property
    def _allowed(self) -> Allowed:
        return Allowed(self.allow)

    def _is_allowed(self, run: msgspec.Raw) -> bool:
        with suppress(msgspec.ValidationError):
            read = msgspec.json.decode(run, type=_FirstRun if self.first_release else _Command)
            airflow = None if read.airflow is None else AirflowTask(read.airflow.python, read.airflow.dag_file)
            return bool(read.argv) != bool(airflow) and self._allowed.admits(Run(read.argv, airflow))
        return False

    def _is_known(self, key: str, value: msgspec.Raw) -> bool:
        if key in self.only:
            return True
        globs = [it.removeprefix(f"{key}=") for it in self.only if it.startswith(f"{key}=")]
        with suppress(msgspec.ValidationError):
            given = msgspec.json.decode(value, type=str | Keys | None)
            texts = [given] if isinstance(given, str) else list(given or ())
            return all(any(fnmatchcase(text, glob) for glob in globs) for text in texts)
        return False
