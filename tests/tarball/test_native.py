"""The tarball on this machine."""

import shutil
from pathlib import Path

import pytest

from testbed.links import SERVER_IP, SITES
from testbed.perftest import perftest
from testbed.verbs_tests import run_verbs_tests


@pytest.fixture
def build(request):
    return request.config.getoption("--build")


@pytest.mark.parametrize("site", SITES)
def test_stock_programs(sandbox, site):
    pair = SITES[site](sandbox)
    assert perftest(pair, "ib_write_bw", "-n", 200).iterations == 200
    rping = ["rping", "-C", 10, "-V", "-v", "-a", SERVER_IP]
    assert pair.run_cm([*rping, "-s"], [*rping, "-c"]).count("ping data") == 10
    assert pair.links_used() == {pair.link}


def test_every_verb_from_a_program_with_its_own_cpp_runtime(sandbox, build):
    shutil.copy(build / "bin/verbs_tests", sandbox.folder / "bin")
    run_verbs_tests(sandbox)


def test_a_program_that_brings_the_libstdcpp_of_gcc_11(sandbox, build):
    old = shutil.copy(build / "old-libstdc++/lib/libstdc++.so.6", sandbox.folder)
    assert b"GLIBCXX_3.4.30" not in Path(old).read_bytes()
    job = sandbox.run_verbena("doctor", env={"LD_PRELOAD": old}).finish()
    assert "has arrived intact" in job.stdout


def test_the_lab_runs(sandbox):
    assert sandbox.run_verbena("lab", "late-reference").finish().stdout


def test_dpdk_is_refused_with_a_reason(sandbox):
    job = sandbox.run_verbena("run", "--dpdk", "net_null", "--addr", "198.18.0.1/24", "true")
    assert job.wait() == 125 and "the tarball has none" in job.stderr
