"""Python environments that hold real Airflow Task SDKs. `python -m tests.support.sdk` installs them ahead of time."""

import hashlib
import os
import shutil
import subprocess
import sys

from attemptlog.launcher.cache import cache_folder, installing_into

PYTHON = "3.11"
REQUIREMENTS = {
    "1.0.0": ["--exclude-newer", "2025-04-24", "apache-airflow==3.0.0", "apache-airflow-task-sdk==1.0.0"],
    "1.3.2": ["apache-airflow==3.3.2", "apache-airflow-task-sdk==1.3.2"],
    # The providers ask for the meta-package, which has no release to match this core.
    "1.4.0": ["--override", "no-meta-package.txt", "apache-airflow-core==3.4.0", "apache-airflow-task-sdk==1.4.0"],
}


def sdk_python(version):
    """The interpreter of that SDK's environment, which is installed on first use."""
    recipe = hashlib.sha256(repr((PYTHON, REQUIREMENTS[version])).encode()).hexdigest()[:8]
    folder = cache_folder() / f"task-sdk-{version}-{recipe}"
    complete = folder / "complete"
    if not complete.exists():
        with installing_into(folder):
            if not complete.exists():
                _install(version, folder)
                complete.touch()
    return folder / "env" / "bin" / "python"


def _install(version, folder):
    uv = os.environ.get("UV") or shutil.which("uv")
    if uv is None:
        raise RuntimeError("installing a Task SDK needs uv: put it on PATH, or name it in $UV")
    shutil.rmtree(folder / "env", ignore_errors=True)
    (folder / "no-meta-package.txt").write_text('apache-airflow; sys_platform == "never"\n')
    # Where Python may cache bytecode, it compiles only the small part that a worker imports.
    compiling = ["--compile-bytecode"] if sys.dont_write_bytecode else []
    for arguments in (
        ["venv", "--no-project", "--python", PYTHON, "env"],
        ["pip", "install", "--python", "env/bin/python", *compiling, *REQUIREMENTS[version]],
    ):
        done = subprocess.run([uv, *arguments], cwd=folder, capture_output=True, text=True, timeout=1800)
        if done.returncode:
            raise RuntimeError(f"uv could not install Task SDK {version}:\n{done.stderr}")


if __name__ == "__main__":
    for wanted in sys.argv[1:] or REQUIREMENTS:
        print(sdk_python(wanted), flush=True)
