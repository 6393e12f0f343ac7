"""Partitions and full disks that the kernel makes. They stay inside namespaces of this run, and end with it."""

import ctypes
import errno
import itertools
import json
import os
import subprocess
from contextlib import contextmanager, suppress

import psutil

_CLONE_NEWNS, _CLONE_NEWNET = 0x20000, 0x40000000
_DISK_BYTES = 256 * 2**20
# All traffic is on the namespace's loopback. The packet filter tells hosts apart by their processes' group ids.
_HOSTS = range(61000, 61016)
_MARK_CONNECTIONS = "table ip hosts {{ chain out {{ type filter hook output priority 0; {} }}; }}".format(
    " ".join(f"meta skgid {host} ct direction original ct mark set {host};" for host in _HOSTS)
)


class Machine:
    """Moves the calling thread, and all that it starts from now on, into new namespaces where it may."""

    def __init__(self):
        self._hosts = {}
        self._cuts = itertools.count()
        network = [["ip", "link", "set", "lo", "up"], ["nft", _MARK_CONNECTIONS]]
        self.no_partitions = _refusal("--net", *network, [*_in_group(_HOSTS[0]), "true"])
        self.no_mounts = _refusal("--mount", ["mount", "-t", "tmpfs", "tmpfs", "/tmp"])
        self.can_fill_disks = not self.no_mounts or hasattr(psutil, "RLIMIT_FSIZE")
        if not self.no_partitions:
            _unshare(_CLONE_NEWNET, *network)
        if not self.no_mounts:
            _unshare(_CLONE_NEWNS, ["mount", "--make-rprivate", "/"])

    def shortcomings(self):
        if self.no_partitions:
            yield f"No network partitions: they need a network namespace, ip and nft ({self.no_partitions})."
        if self.no_mounts:
            instead = "a limit on file sizes stands in for a full disk" if self.can_fill_disks else "no disk is filled"
            yield f"No filesystem may be mounted, so {instead} ({self.no_mounts})."

    def as_host(self, name):
        """What to put before a command so that its connections count as this host's."""
        return [] if self.no_partitions else _in_group(self._hosts.setdefault(name, _HOSTS[len(self._hosts)]))

    @contextmanager
    def partition(self, *links):
        """Drops every packet, both ways, of each (host, ports that it calls). The host None is everyone.

        Yields a function that counts the packets dropped.
        """
        table, rules = f"cut{next(self._cuts)}", ""
        for host, ports in links:
            caller = "" if host is None else f"ct mark {self._hosts[host]}"
            rules += f"{caller} meta l4proto tcp ct original proto-dst {{ {', '.join(map(str, ports))} }} counter drop;"
        _run("nft", f"table ip {table} {{ chain in {{ type filter hook input priority 0; {rules} }}; }}")
        try:
            yield lambda: _dropped(table)
        finally:
            _run("nft", f"delete table ip {table}")

    def new_disk(self, folder):
        folder.mkdir(parents=True)
        if not self.no_mounts:
            _run("mount", "-t", "tmpfs", "-o", f"size={_DISK_BYTES}", "tmpfs", folder)
        return folder

    @contextmanager
    def full_disk(self, disk, pid):
        """Yields a function that takes up whatever room the process has freed since."""
        if self.no_mounts:
            usual = (process := psutil.Process(pid)).rlimit(psutil.RLIMIT_FSIZE)
            process.rlimit(psutil.RLIMIT_FSIZE, (0, usual[1]))
            try:
                yield lambda: None
            finally:
                with suppress(psutil.NoSuchProcess):
                    process.rlimit(psutil.RLIMIT_FSIZE, usual)
            return
        with (disk / "ballast").open("wb", buffering=0) as ballast:
            (disk / "ballast").unlink()
            _fill(ballast)
            yield lambda: _fill(ballast)


def _fill(file):
    try:
        while file.write(bytes(2**20)):
            pass
    except OSError as error:
        if error.errno != errno.ENOSPC:
            raise


def _dropped(table):
    rules = [it["rule"] for it in json.loads(_run("nft", "-j", f"list table ip {table}"))["nftables"] if "rule" in it]
    return sum(step["counter"]["packets"] for rule in rules for step in rule["expr"] if "counter" in step)


def _in_group(group):
    return ["setpriv", f"--regid={group}", "--keep-groups", "--pdeathsig=keep"]


def _refusal(kind, *commands):
    """Why these cannot be run in a namespace of this kind, or None."""
    try:
        for command in commands:
            _run("unshare", kind, *command)
    except (OSError, subprocess.CalledProcessError) as error:
        return (getattr(error, "stderr", None) or str(error)).strip().splitlines()[0]
    return None


def _unshare(kind, *commands):
    if ctypes.CDLL(None, use_errno=True).unshare(kind) != 0:
        raise OSError(ctypes.get_errno(), "cannot enter a new namespace")
    for command in commands:
        _run(*command)


def _run(*argv):
    env = os.environ | {"PATH": f"{os.environ['PATH']}:/usr/sbin"}
    return subprocess.run(argv, check=True, capture_output=True, text=True, env=env).stdout
