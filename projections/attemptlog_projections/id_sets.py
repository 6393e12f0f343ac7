"""Sets of ids that a search can name. Each lies in one range of an index."""

import re
import sys
from dataclasses import dataclass
from typing import Any, Final

from sqlalchemy import Boolean, ColumnElement
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

_SURROGATES = range(0xD800, 0xE000)


@dataclass(frozen=True)
class Ids:
    """The id `low` alone, or those from it to before `high` that fit the pattern, in which `*` is any text."""

    low: str = ""
    high: str | None = None
    exact: bool = False
    pattern: str | None = None

    def bounds(self, column: ColumnElement[Any]) -> list[ColumnElement[bool]]:
        if self.exact:
            return [column == self.low]
        return [*([column >= self.low] if self.low else []), *([] if self.high is None else [column < self.high])]

    def fit(self, column: ColumnElement[Any]) -> list[ColumnElement[bool]]:
        if self.pattern is None:
            return []
        like = re.sub(r"[\\%_]", r"\\\g<0>", self.pattern).replace("*", "%")
        return [_Fits(column, like, re.sub(r"[?\[]", r"[\g<0>]", self.pattern))]


ANY: Final = Ids()


def exactly(text: str) -> Ids:
    return Ids(text, exact=True)


def starting(prefix: str) -> Ids:
    if not (stem := prefix.rstrip(chr(sys.maxunicode))):
        return Ids(prefix)
    following = ord(stem[-1]) + 1
    return Ids(prefix, stem[:-1] + chr(_SURROGATES.stop if following in _SURROGATES else following))


def starting_with_whole_number(prefix: str) -> list[Ids]:
    """`run_1` starts `run_1` and `run_1b`, but not `run_10`. The colon comes right after the digits."""
    ids = starting(prefix)
    return [Ids(prefix, f"{prefix}0"), Ids(f"{prefix}:", ids.high)] if "0" <= prefix[-1] <= "9" else [ids]


def fitting(pattern: str) -> Ids:
    prefix, star, rest = pattern.partition("*")
    if not star:
        return exactly(pattern)
    return Ids(prefix, starting(prefix).high, pattern=pattern if rest.strip("*") else None)


class _Fits(FunctionElement[bool]):
    """Takes the pattern in both spellings, since SQLite's LIKE ignores case."""

    type = Boolean()
    inherit_cache = True


@compiles(_Fits)
def _as_like(element: _Fits, compiler: SQLCompiler, **options: Any) -> str:
    column, like, _ = element.clauses
    return f"({compiler.process(column, **options)} LIKE {compiler.process(like, **options)})"


@compiles(_Fits, "sqlite")
def _as_glob(element: _Fits, compiler: SQLCompiler, **options: Any) -> str:
    column, _, glob = element.clauses
    return f"({compiler.process(column, **options)} GLOB {compiler.process(glob, **options)})"
