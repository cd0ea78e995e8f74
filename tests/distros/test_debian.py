"""The tarball and the README's commands, in fresh roots of three releases of Debian."""

import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from testbed.sandbox import CHECKOUT, DROP_PRIVILEGES

SUITES = {11: "bullseye", 12: "bookworm", 13: "trixie"}

# What a plain user does with the tarball, on a host that has only loopback.
USE_THE_TARBALL = """
    cd "$(mktemp -d)"; tar xf /verbena.tar.gz; PATH=$(echo "$PWD"/verbena-*/bin):$PATH
    retry() { for _ in $(seq 100); do "$@" && return; sleep 0.1; done; false; }
    verbena doctor
    verbena run -- ib_write_bw -F >/dev/null &
    retry verbena run -- ib_write_bw -F 127.0.0.1
    wait $!
    verbena run -- rping -s -a 127.0.0.1 -C 10 -V &
    retry verbena run -- rping -c -a 127.0.0.1 -C 10 -V -v
"""

RUN_THE_SUITE = """
    apt-get install -qq --no-install-recommends python3-pytest python3-pyverbs iproute2 >/dev/null
    cd /verbena; mkdir build; tar xf /verbena.tar.gz --strip-components=1 -C build
    python3 -m pytest -s tests/system/test_rdma_core_suite.py
"""


@pytest.fixture
def root(release):
    with tempfile.TemporaryDirectory(prefix=f"debian-{release}-", dir="/var/tmp") as folder:
        Path(folder).chmod(0o755)
        subprocess.run(["debootstrap", "--variant=minbase",
                        "--include=perftest,rdmacm-utils", SUITES[release], folder], check=True)
        yield Path(folder)


def run_in(root, options, *command):
    """Unlike chroot, bwrap lets the command make namespaces of its own."""
    return subprocess.run(
        ["bwrap", "--die-with-parent", "--bind", root, "/", "--dev-bind", "/dev", "/dev",
         "--bind", "/proc", "/proc", "--bind", "/sys", "/sys", "--clearenv",
         "--setenv", "PATH", "/usr/bin:/usr/sbin:/bin:/sbin", *options, *command],
        stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=7200)


def copy_checkout(root):
    files = subprocess.check_output(["git", "ls-files", "-z"], cwd=CHECKOUT, text=True)
    for name in filter(None, files.split("\0")):
        (root / "verbena" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(CHECKOUT / name, root / "verbena" / name)


def use_the_tarball(root, *settings):
    return run_in(root, ["--unshare-net", "--unshare-pid", "--proc", "/proc"],
                  *DROP_PRIVILEGES, "env", *settings, "timeout", "120",
                  "sh", "-ec", USE_THE_TARBALL)


@pytest.mark.parametrize("release", SUITES)
def test_the_tarball_as_a_plain_user(request, root, release):
    shutil.copy(request.config.getoption("--tarball"), root / "verbena.tar.gz")
    result = use_the_tarball(root)
    if release == 11:  # Its own rdma-core is release 33.
        assert re.search(r'libibverbs\S*\.33\.\d" is not supported', result.stdout)
        shutil.copytree(CHECKOUT / "build/rdma-core/56/lib", root / "opt/lib", symlinks=True)
        result = use_the_tarball(root, "LD_LIBRARY_PATH=/opt/lib")
    assert result.returncode == 0, result.stdout
    assert re.search(r"65536 +5000 ", result.stdout) and result.stdout.count("ping data") == 10


@pytest.mark.parametrize("release", [13])
def test_the_suite_of_its_rdma_core_on_the_tarball(request, root):
    copy_checkout(root)
    shutil.copy(request.config.getoption("--tarball"), root / "verbena.tar.gz")
    result = run_in(root, ["--setenv", "CI", "true"], "sh", "-ec", RUN_THE_SUITE)
    print(result.stdout[-500:])
    assert result.returncode == 0, result.stdout[-20_000:]


@pytest.mark.parametrize("release", [13])
def test_the_commands_of_the_readme_from_source(root):
    copy_checkout(root)
    for command in ("demo", "test"):
        result = run_in(root, ["--setenv", "CI", "true"], "/verbena/dev", command)
        assert result.returncode == 0, result.stdout[-20_000:]
