"""What a task's `run` asks a worker to execute, and whether the worker's --allow patterns admit it."""

import re
import shlex
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Annotated

import msgspec

from attemptlog.base.errors import BadInput

_Word = Annotated[str, msgspec.Meta(pattern=r"^[^\x00]*$")]


class AirflowTask(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    python: _Word
    dag_file: _Word


class Run(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    argv: tuple[_Word, ...] = ()
    airflow: AirflowTask | None = None
    fence: bool = True


def read_run(run: object) -> Run | None:
    """None for one that this release does not understand, which is left to other executors."""
    try:
        read = msgspec.convert(run, Run)
    except msgspec.ValidationError:
        return None
    return read if bool(read.argv) != (read.airflow is not None) else None


def names_python(program: str) -> bool:
    return program.rpartition("/")[2].startswith(("python", "pypy"))


class Allowed:
    """A pattern is split into words as a shell would, and each word is a glob for one argument."""

    def __init__(self, patterns: Sequence[str]) -> None:
        self.patterns = list(patterns)
        self._words = [_split(pattern) for pattern in patterns]

    def admits(self, run: Run) -> bool:
        if run.airflow is None:
            return self._admits(*run.argv)
        python, dag_file = run.airflow.python, run.airflow.dag_file
        # Such a program runs before any start is accepted, so a pattern for another command must not admit it.
        if not names_python(python):
            return False
        as_a_pair = any(len(words) > 1 and _matches(words, (python, dag_file)) for words in self._words)
        return as_a_pair or (self._admits(python) and self._admits(dag_file))

    def fragments(self) -> list[str]:
        """Plain texts, one of which is in every `run` that is admitted. A database can search for them."""
        plain = (re.findall(r"[\w./-]+", " ".join(words).partition("[")[0], re.ASCII) for words in self._words)
        return [max(texts, key=len, default="") for texts in plain]

    def _admits(self, *argv: str) -> bool:
        return any(_matches(words, argv) for words in self._words)


def _split(pattern: str) -> list[str]:
    try:
        words = shlex.split(pattern)
    except ValueError as error:
        raise BadInput(f"--allow {pattern!r}: {error}") from None
    if not words:
        raise BadInput("--allow: a pattern cannot be empty")
    return words


def _matches(words: Sequence[str], argv: Sequence[str]) -> bool:
    if len(words) > 1 and words[-1] == "*":
        words = words[:-1]
    elif len(words) > 1 and not words[-1].endswith("*") and len(argv) != len(words):
        return False
    return len(argv) >= len(words) and all(map(_word_matches, words, argv))


def _word_matches(word: str, argument: str) -> bool:
    # Otherwise /jobs/* would admit /jobs/../bin/sh.
    if word != "*" and argument.split("/").count("..") > word.split("/").count(".."):
        return False
    return fnmatchcase(argument, word)
