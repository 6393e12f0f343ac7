"""What a worker agrees to execute. Whoever can publish can name any command, so this is the worker's only defence."""

import os
import re
import shlex
from collections.abc import Sequence
from fnmatch import fnmatchcase
from glob import escape
from itertools import takewhile
from pathlib import PurePosixPath

from attemptlog.base.errors import BadInput
from attemptlog.client.runs import AirflowTask, Run, names_python

# They choose the code that a program loads, so no wildcard admits them. It cannot list every program's own.
_LOADS_CODE = re.compile(
    r"(LD_|DYLD_|PYTHON|PERL|RUBY|GEM_|BUNDLE_|NODE_|NPM_|LUA_|PHP|R_|GIT_|XDG_|UV_|PIP_|AIRFLOW_|OPENSSL_|DOTNET_).*"
    r"|(|CLASS|CD|F|LOC|NLS|AWK|GCONV_|LIBRARY_)PATH|.*JAVA_(HOME|.*OPTIONS|OPTS)|(BASH_)?ENV|(SHELL|BASH)OPTS"
    r"|SHELL|IFS|PS4|HOME|ZDOTDIR|GLIBC_TUNABLES|MAKEFLAGS|MAKEFILES|TAR_OPTIONS|PAGER|EDITOR",
    re.IGNORECASE,
)


class Allowed:
    """A pattern is split into words as a shell would, and each word is a glob for one argument."""

    def __init__(
        self,
        patterns: Sequence[str],
        cwd: Sequence[str] = (),
        env: Sequence[str] = (),
        secrets: Sequence[str] = (),
        workloads: bool = False,
    ) -> None:
        self.workloads = workloads
        self.patterns, self.cwd, self.env, self.secrets = list(patterns), list(cwd), list(env), list(secrets)
        self._words = [_split(pattern) for pattern in patterns]
        if relative := [glob for glob in cwd if not glob.startswith(("/", "*"))]:
            raise BadInput(f"--allow-cwd {relative[0]!r}: a task's folder is an absolute path, so this admits none")

    def admits(self, run: Run) -> bool:
        return self.objection(run) is None

    def objection(self, run: Run) -> str | None:
        """Why the run is not admitted, as a clause about the worker."""
        if run.workload is not None:
            return None if self.workloads else "it was started without --airflow-python"
        if not self._admits_command(run):
            return "no --allow pattern admits its command"
        if run.cwd is not None:
            if not _any_matches(self.cwd, run.cwd):
                return f"no --allow-cwd pattern admits its folder {run.cwd}"
            if not self._admits_command(_seen_from(run.cwd, run)):
                return f"no --allow pattern admits the program that its relative path names in {run.cwd}"
        return next(filter(None, map(self._objection_to_variable, run.env)), None)

    def real_folder(self, cwd: str) -> str:
        """The folder on this machine. Links may lead anywhere only in the part that a pattern spells out."""
        real = os.path.realpath(cwd)
        if not _any_matches([*self.cwd, *map(_with_real_beginning, self.cwd)], real):
            raise BadInput(f"its folder {cwd} is a link to {real}, which no --allow-cwd pattern admits")
        return real

    def fragments(self) -> list[tuple[str, ...]]:
        """Groups of plain texts. Every `run` that is admitted holds all of one group, which a database can check."""
        plain = (re.findall(r"[\w./-]+", " ".join(words).partition("[")[0], re.ASCII) for words in self._words)
        return [tuple(sorted(texts, key=len, reverse=True)[:3]) for texts in plain]

    def _admits_command(self, run: Run) -> bool:
        if run.airflow is None:
            return self._admits(*run.argv)
        python, dag_file = run.airflow.python, run.airflow.dag_file
        # Such a program runs before any start is accepted, so a pattern for another command must not admit it.
        if not names_python(python):
            return False
        as_a_pair = any(len(words) > 1 and _matches(words, (python, dag_file)) for words in self._words)
        return as_a_pair or (self._admits(python) and self._admits(dag_file))

    def _admits(self, *argv: str) -> bool:
        return any(_matches(words, argv) for words in self._words)

    def _objection_to_variable(self, name: str) -> str | None:
        if name in self.secrets:
            return f"its variable {name} would replace a --secret"
        if _LOADS_CODE.fullmatch(name) and name not in self.env:
            return f"its variable {name} can change what code runs, so --allow-env must name it in full"
        if not any(fnmatchcase(name, glob) for glob in self.env):
            return f"no --allow-env pattern admits its variable {name}"
        return None


def _seen_from(cwd: str, run: Run) -> Run:
    """A program without a slash is looked up on the worker's PATH, wherever the task runs."""

    def program(name: str) -> str:
        return str(PurePosixPath(cwd, name)) if "/" in name and not name.startswith("/") else name

    if run.airflow is None:
        return Run((program(run.argv[0]), *run.argv[1:]))
    return Run(airflow=AirflowTask(program(run.airflow.python), str(PurePosixPath(cwd, run.airflow.dag_file))))


def _with_real_beginning(glob: str) -> str:
    parts = PurePosixPath(glob).parts
    spelled = list(takewhile(lambda part: part == escape(part), parts))
    return str(PurePosixPath(escape(os.path.realpath(PurePosixPath("/", *spelled))), *parts[len(spelled) :]))


def _any_matches(globs: Sequence[str], folder: str) -> bool:
    return any(fnmatchcase(str(PurePosixPath(folder)), str(PurePosixPath(glob))) for glob in globs)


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
