"""What a search text means. That follows from the text alone, so other tasks never change whether one matches."""

import re
from dataclasses import dataclass, replace
from typing import NamedTuple
from uuid import UUID

from attemptlog_projections.id_sets import ANY, Ids, exactly, fitting, starting, starting_with_whole_number

_DATE = re.compile(r"\d{4}-\d\d(-\d{0,2}(T[^*]*)?)?", re.ASCII)
_INDEXED = re.compile(r"(.*)\[(\d{1,9})\]", re.ASCII | re.DOTALL)
_UUID = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}", re.IGNORECASE)
# Airflow names a run TYPE__TIME.
_RUN_TYPES = ("asset_triggered", "backfill", "dataset_triggered", "manual", "scheduled")


@dataclass(frozen=True)
class Branch:
    """The tasks whose ids are all in these sets."""

    dag_id: Ids = ANY
    run_id: Ids = ANY
    task_id: Ids = ANY
    map_index: int | None = None
    # A pattern that one of the three must fit, and with which no index can help.
    anywhere: Ids | None = None


class Term(NamedTuple):
    """A part of the meaning, for people: "Tasks", then each term's words and its text."""

    words: str
    text: str


@dataclass(frozen=True)
class Search:
    """A task matches if it is in any branch, or has had this attempt."""

    branches: list[Branch]
    terms: list[Term]
    attempt_id: UUID | None = None


def parse_search(text: str) -> Search:
    """A word is the start of any id. In a path, and before a map index, ids are whole."""
    text = text.strip()
    whole = _path(text) if "/" in text else _word(text)
    if (indexed := _INDEXED.fullmatch(text)) is None:
        return whole
    name, index = indexed[1].strip(), int(indexed[2])
    named = _path(name if "/" in name else f"*/*/{name}")
    # The brackets may also be part of an id.
    branches = [*(replace(it, map_index=index) for it in named.branches), *whole.branches]
    return Search(branches, [*named.terms, Term("with the map index", str(index))])


def _word(text: str) -> Search:
    if text.startswith("*") and text.strip("*"):
        return Search([Branch(anywhere=fitting(text))], [Term("whose Dag, run or task id fits", text)])
    is_date = _DATE.fullmatch(text)
    if "*" in text:
        sets, verb = [fitting(text)], "fits"
    else:
        sets, verb = [starting(text)] if is_date or not text else starting_with_whole_number(text), "starts with"
    branches = [branch for it in sets for branch in (Branch(dag_id=it), Branch(task_id=it), Branch(run_id=it))]
    terms = [Term(f"whose Dag, run or task id {verb}", text)]
    if is_date:
        branches += [Branch(run_id=it) for it in _runs_dated(text)]
        terms.append(Term("or whose run Airflow dated", text))
    if _UUID.fullmatch(text):
        return Search(branches, [Term("with the attempt, or the id,", text)], UUID(text))
    return Search(branches, terms)


def _path(text: str) -> Search:
    dag, _, rest = text.partition("/")
    run, slash, task = rest.rpartition("/")
    dag, rest, run, task = (part.strip() for part in (dag, rest, run if slash else rest, task if slash else ""))
    dags, runs, tasks = (fitting(part or "*") for part in (dag, run, task))
    dated = _runs_dated(run) if _DATE.fullmatch(run) else []
    branches = [Branch(dags, it, tasks) for it in (runs, *dated)]
    run_words = "whose run's id or Airflow date" if dated else "whose run id"
    if not slash and run and runs.exact and not dated:
        branches.append(Branch(dags, ANY, runs))
        run_words = "whose run or task id"
    if task and "*" not in rest:
        # A run id may hold a slash, so what follows the Dag may be all run id.
        branches.append(Branch(dags, exactly(rest)))
    parts = (("whose Dag id", dag), (run_words, run), ("whose task id", task))
    terms = [Term(f"{words} {'fits' if '*' in part else 'is'}", part) for words, part in parts if part.strip("*")]
    return Search(branches, terms)


def _runs_dated(date: str) -> list[Ids]:
    return [starting(f"{run_type}__{date}") for run_type in _RUN_TYPES]
