"""A scratch folder with a copy of the build, and the hosts on which commands run."""

import functools
import os
import re
import shlex
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from .jobs import Job

NOBODY = "65534"
DROP_PRIVILEGES = (["setpriv", "--reuid", NOBODY, "--regid", NOBODY, "--clear-groups"]
                   if os.geteuid() == 0 else [])
CHECKOUT = Path(__file__).resolve().parents[2]
Word = str | int | Path


class MissingPrivilege(Exception):
    pass


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port: int = probe.getsockname()[1]
        return port


@functools.cache
def sanitizer_prefix(build: Path) -> list[str]:
    """A stock program can load a sanitized provider only if the runtime was preloaded."""
    needed = subprocess.run(["ldd", build / "bin/verbena"], capture_output=True, text=True).stdout
    runtime = re.search(r"/\S*lib(clang_rt\.)?[at]san\S+", needed)
    # Leak detection is off because the stock programs leak.
    return ["env", f"LD_PRELOAD={runtime[0]}", "ASAN_OPTIONS=detect_leaks=0"] if runtime else []


@dataclass
class Host:
    """This machine, or a network namespace of our own."""

    sandbox: "Sandbox"
    enter: Sequence[str] = ()
    holder: int = 0  # The process that keeps the namespace alive.

    def start_as_admin(self, *argv: Word, env: Mapping[str, str] | None = None) -> Job:
        return self.sandbox.start([*self.enter, *map(str, argv)], env or {})

    def start(self, *argv: Word, env: Mapping[str, str] | None = None) -> Job:
        """Starts a command as a user who has no privilege on this machine."""
        return self.start_as_admin(*DROP_PRIVILEGES, *argv, env=env)

    def configure(self, *argv: Word) -> str:
        return self.start_as_admin(*argv).finish().stdout


class Sandbox(ExitStack):
    """Ends every job that it started, and so every namespace, when it closes."""

    def __init__(self, build: Path) -> None:
        super().__init__()
        self.build = build
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="verbena-")))
        self.folder.chmod(0o777)
        # The build is copied because the unprivileged user may have no access to the checkout.
        for part in ("bin", "lib"):
            shutil.copytree(build / part, self.folder / part, symlinks=True)
        for path in self.folder.rglob("*"):
            path.chmod(0o755)
        self.verbena = self.folder / "bin" / "verbena"
        self.launcher: list[Word] = [*sanitizer_prefix(build), self.verbena]
        self.here = Host(self)
        self._enter_user: list[str] = []
        self._environment = {
            "PATH": "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin",
            "HOME": str(self.folder),
            "XDG_RUNTIME_DIR": str(self.folder),  # For DPDK's runtime files.
            "RUNTIME_DIRECTORY": str(self.folder),  # DPDK uses this one when it runs as root.
        }
        if sanitizer_prefix(build):
            # ThreadSanitizer cannot see the spinlock of DPDK's heap. So it reports a race when a
            # new port is given memory that DPDK's own thread has just freed.
            (self.folder / "tsan.txt").write_text("race:verbena::dpdk::Ethdev::Ethdev\n")
            (self.folder / "tsan.txt").chmod(0o644)
            self._environment["TSAN_OPTIONS"] = f"suppressions={self.folder}/tsan.txt"
        self._enter_own_tmp: list[str] = []
        with suppress(MissingPrivilege):  # Most tests need no namespace, and can do without.
            self._make_own_tmp()

    def _make_own_tmp(self) -> None:
        """Gives the jobs a private /tmp. perftest keeps files with fixed names in /tmp, and
        existing ones may belong to another user."""
        tmp = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="verbena-tmp-")))
        tmp.chmod(0o1777)
        mounts = []
        for kept in (CHECKOUT, self.build, self.folder.resolve()):
            if kept.is_relative_to("/tmp"):
                (place := tmp / kept.relative_to("/tmp")).mkdir(parents=True, exist_ok=True)
                mounts.append(shlex.join(["mount", "--bind", str(kept), str(place)]))
        mounts.append(shlex.join(["mount", "--rbind", str(tmp), "/tmp"]))

        is_root = os.geteuid() == 0
        as_user = [] if is_root else ["--user", "--map-current-user", "--keep-caps"]
        holder = self._hold(*as_user, "--mount", setup=mounts)
        self._enter_own_tmp = ["nsenter", f"--target={holder}", "--mount", "--wd",
                               *([] if is_root else ["--user", "--preserve-credentials"])]

    def start(self, argv: Sequence[str], env: Mapping[str, str]) -> Job:
        job = Job([*self._enter_own_tmp, *argv], {**self._environment, **env}, self.folder)
        self.callback(job.close)
        return job

    def run_verbena(self, *words: Word, env: Mapping[str, str] | None = None) -> Job:
        return self.here.start(*self.launcher, *words, env=env)

    def new_host(self) -> Host:
        """A network namespace with loopback and no route out."""
        if os.geteuid() != 0 and not self._enter_user:
            owner = self._hold("--user", "--map-root-user")
            self._enter_user = ["nsenter", f"--user=/proc/{owner}/ns/user",
                                "--preserve-credentials"]
        holder = self._hold("--net")
        enter = self._enter_user or ["nsenter"]
        host = Host(self, [*enter, f"--net=/proc/{holder}/ns/net"], holder)
        host.configure("ip", "link", "set", "lo", "up")
        return host

    def with_own_mounts(self, host: Host) -> Host:
        """The same host, for commands that share a mount namespace of their own."""
        mounts = self._hold("--mount")
        enter = [*host.enter, f"--mount=/proc/{mounts}/ns/mnt", f"--wd=/proc/{mounts}/cwd"]
        return Host(self, enter, host.holder)

    def _hold(self, *namespaces: str, setup: Sequence[str] = ()) -> int:
        # `cat` ends when its input closes, even if we are killed.
        holder = ["sh", "-ec", "; ".join([*setup, 'cd "$PWD"', "echo up", "exec cat"])]
        job = self.start([*self._enter_user, "unshare", *namespaces, *holder], {})
        try:
            job.wait_for(lambda: job.stdout, "the namespace exists")
        except RuntimeError:
            raise MissingPrivilege(f"cannot make a namespace: {job.stderr.strip()}") from None
        return job.process.pid
