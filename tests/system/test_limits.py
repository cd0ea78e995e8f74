"""The device keeps each limit that it reports, be that its own or a lower one."""

import re

import pytest

from testbed.links import shm_pair

LOWERED = {"max_qp": 9, "max_qp_wr": 100, "max_sge": 2, "max_qp_rd_atom": 3, "max_msg_sz": 5000,
           "max_cq": 5, "max_cqe": 1000, "max_pd": 3, "max_mr": 4, "max_mw": 2, "max_ah": 6,
           "max_srq": 7, "max_srq_wr": 50, "max_srq_sge": 3, "max_mcast_grp": 3,
           "max_mcast_qp_attach": 2}
FLAG = ["--limits", ",".join(f"{name}={value}" for name, value in LOWERED.items())]


def reported(sandbox, *flags):
    output = sandbox.run_verbena("run", *flags, "--", "ibv_devinfo", "-v").finish().stdout
    return {name: int(value, 0) for name, value in re.findall(r"(max_\w+):\s+(\w+)\n", output)}


def passed(sandbox, *flags):
    job = sandbox.run_verbena("run", *flags, "--", "bin/verbs_tests", "--gtest_filter=*Limit.*")
    return int(re.search(r"PASSED  \] (\d+)", job.finish().stdout)[1])


@pytest.mark.uninstrumented
@pytest.mark.slow
def test_the_devices_own_limits_can_be_reached(sandbox):
    assert reported(sandbox).items() >= {"max_qp": 65536, "max_mr": 1 << 20, "max_cqe": 4 << 20,
                                         "max_qp_wr": 32768, "max_sge": 30,
                                         "max_msg_sz": 2 << 30}.items()
    assert passed(sandbox) == 8


def test_lowered_limits_are_reported_and_kept(sandbox):
    assert reported(sandbox, *FLAG).items() >= LOWERED.items()
    assert passed(sandbox, *FLAG) == 8


def test_a_stock_program_meets_a_lowered_limit(sandbox):
    pair = shm_pair(sandbox)
    pair.env = {"VERBENA_LIMITS": "max_inline_data=16"}
    assert "#bytes" in pair.run("ib_write_lat", "-F", "-p", "{port}", "-n", 5, "-I", 16)
    job = pair.server.start("ibv_rc_pingpong", env={"VERBENA_LIMITS": "max_qp_wr=64"})
    assert job.wait() != 0
    assert "Couldn't create QP" in job.stderr
