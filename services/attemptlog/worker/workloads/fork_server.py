"""Imports Airflow once, and then forks a guardian for each workload. `forks.py` runs this with Airflow's Python.

Standard input is a socket to the worker. We send Airflow's version, and answer each request, which is three
descriptors, with the guardian's pid. A guardian needs nothing more from us, so our death does not disturb a task.
"""

import gc
import importlib.util
import os
import signal
import socket
import sys
import traceback
from functools import partial
from pathlib import Path
from types import ModuleType


def _load(path: Path) -> ModuleType:
    """By its path, because this Python need not have attemptlog."""
    spec = importlib.util.spec_from_file_location(f"attemptlog_{path.stem}", path)
    assert spec is not None and spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _become_guardian(guardian: ModuleType, runner: ModuleType, lifeline: int, output: int, mail: int) -> None:
    try:
        os.setsid()
        for source, target in ((lifeline, 0), (output, 1), (output, 2)):
            os.dup2(source, target)
        os.close(lifeline)
        os.close(output)
        guardian.main(partial(runner.run, mail))
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def main() -> None:
    here = Path(__file__).parent
    # Python put our folder there, where our files would hide modules of the same name.
    sys.path[:] = [it for it in sys.path if Path(it).resolve() != here.resolve()]
    guardian, runner = _load(here.parent / "guardian.py"), _load(here / "runner.py")
    control = socket.socket(fileno=os.dup(0))
    # Collecting during the imports would make them slower by half.
    gc.disable()
    version = importlib.import_module("airflow").__version__
    _load(here / "warming.py").warm_up()
    runner.decoder()
    # Otherwise the first collection in each fork would touch, and so copy, all of Airflow.
    gc.freeze()
    gc.enable()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    control.sendall(f"{version}\n".encode())
    while descriptors := socket.recv_fds(control, 1, 3)[1]:
        sys.stdout.flush()
        sys.stderr.flush()
        if not (pid := os.fork()):
            control.close()
            _become_guardian(guardian, runner, *descriptors)
        for descriptor in descriptors:
            os.close(descriptor)
        control.sendall(f"{pid}\n".encode())


if __name__ == "__main__":
    main()
