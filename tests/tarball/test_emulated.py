"""The tarball for another processor, under qemu-user."""

import re
import shutil

import pytest

from testbed.links import SERVER_IP, finish_both, one_host_pair
from testbed.sandbox import CHECKOUT


@pytest.fixture
def arch(request):
    return re.search(r"linux-(\w+)", request.config.getoption("--tarball").name)[1]


@pytest.fixture
def portable(arch):
    return CHECKOUT / "build-portable" / arch


def test_the_unit_tests(sandbox, arch, portable):
    # qemu-user refuses the seccomp filter that one test needs.
    job = sandbox.here.start_as_admin(
        f"qemu-{arch}", "-L", portable / "toolchain/root",
        "-E", f"LD_LIBRARY_PATH={sandbox.folder}/lib/verbena", portable / "build/tests/unit_tests",
        "--gtest_filter=-*MembarrierIsForbidden")
    assert int(re.search(r"PASSED  \] (\d+) tests", job.finish().stdout)[1]) > 200


def test_rping_checks_its_data(sandbox, arch, portable):
    shutil.copytree(portable / "toolchain/root", sandbox.folder / "root", symlinks=True)
    host = one_host_pair(sandbox).server.host
    qemu = [f"qemu-{arch}", "-L", "root"]
    # An emulated program cannot exec another, so `verbena run` is of no use here.
    lines = host.start(*qemu, sandbox.verbena, "env", "--format=docker").finish().stdout
    rping = [*qemu, *(word for line in lines.splitlines() for word in ("-E", line)),
             "root/usr/bin/rping", "-C", 100, "-S", 60_000, "-V", "-a", SERVER_IP]
    server = host.start(*rping, "-s")
    server.wait_for_cm_listener()
    assert finish_both(server, host.start(*rping, "-c", "-v")).count("ping data") == 100
