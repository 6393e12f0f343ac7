"""PostgreSQL refuses to run as root, so root runs it as another user."""

import os
import shutil
import subprocess
from pathlib import Path

from attemptlog.launcher.errors import LaunchError

_NOBODY = 65534
# Least power first. Docker withholds the first capability from root by default, but grants the second.
_WAYS_THROUGH_PRIVATE_FOLDERS = (None, "dac_read_search", "dac_override")


def unprivileged_prefix(home: Path, bin_dir: Path) -> list[str]:
    """What to put before a command so that it runs as a user who owns `home` and can run the programs in `bin_dir`.

    Either may lie under a folder that only root can enter. Such a folder is not ours to open up,
    so the command then keeps a capability that lets it pass.
    """
    if os.geteuid() != 0:
        return []
    setpriv = shutil.which("setpriv")
    if setpriv is None:
        raise LaunchError("PostgreSQL refuses to run as root. Run as another user, or install setpriv (util-linux).")
    if home.stat().st_uid == 0:
        try:
            for path in (*home.rglob("*"), home):
                os.chown(path, _NOBODY, _NOBODY, follow_symlinks=False)
        except OSError as error:
            raise LaunchError(
                f"PostgreSQL refuses to run as root, and no other user can own {home}: {error}"
            ) from error
    owner = home.stat()
    complaint = ""
    for capability in _WAYS_THROUGH_PRIVATE_FOLDERS:
        prefix = [setpriv, f"--reuid={owner.st_uid}", f"--regid={owner.st_gid}", "--clear-groups", "--pdeathsig=keep"]
        if capability:
            # Without no_setuid_fixup, access(2) ignores the capability, and PostgreSQL cannot find its own program.
            prefix += ["--securebits=+no_setuid_fixup", f"--inh-caps=+{capability}", f"--ambient-caps=+{capability}"]
        check = ["/bin/sh", "-c", 'test -w "$1" && test -x "$2"', "sh", str(home), str(bin_dir / "postgres")]
        trial = subprocess.run([*prefix, *check], capture_output=True, text=True, check=False)
        if trial.returncode == 0:
            return prefix
        complaint = trial.stderr
    raise LaunchError(
        f"PostgreSQL refuses to run as root, and user {owner.st_uid} cannot reach {home} and {bin_dir}. "
        f"Run as another user, or use folders that others may enter. {complaint}".strip()
    )
