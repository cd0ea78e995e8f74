"""--log says why a verb or a request has failed, and what to do."""

import re

import pytest


def log_of(sandbox, mistake, *flags):
    job = sandbox.run_verbena("run", *flags, "bin/mistakes", mistake).finish()
    assert job.stdout == ""
    return re.sub(r"0x[0-9a-f]+", "N", job.stderr).splitlines()


@pytest.mark.parametrize("mistake, lines", [
    ("none", []),
    ("no_grh", ["modify_qp: RoCE needs a GRH; set is_global, grh.dgid and grh.sgid_index"]),
    ("other_host", ["2001:db8:: is not on this host; pass --netdev IF"]),
    ("short_mask", ["modify_qp: INIT to RTR of this RC QP needs IBV_QP_PATH_MTU | IBV_QP_DEST_QPN;"
                    " set that, and add it to the mask"]),
    ("long_mask", ["modify_qp: INIT to RTR of this RC QP does not take IBV_QP_SQ_PSN; leave"]),
    ("skipped_state", ["modify_qp: a QP cannot go from RESET to RTS"]),
    ("early_send", ["QP N: post_send refused wr_id 7: the QP cannot send; take it to RTS"]),
    ("wrong_lkey", ["QP N: SEND with wr_id 7 failed: no MR has the key N"]),
    ("busy_pd", ["destroy: other objects still use it"]),
    ("read_only_target", ["QP N: RDMA WRITE refused: MR N lacks IBV_ACCESS_REMOTE_WRITE",
                          "QP N: RDMA WRITE with wr_id 7 failed: the peer refuses"]),
    ("past_the_end", ["QP N: RDMA WRITE refused: bytes 4000..4199 run past MR N (4096 bytes)",
                      "QP N: RDMA WRITE with wr_id 7 failed: the peer refuses"]),
    ("short_receive", ["QP N: SEND refused: the receive with wr_id 5 is too short",
                       "QP N: SEND with wr_id 0 failed: the peer finds it invalid"]),
])
def test_each_mistake_gets_its_lines(sandbox, mistake, lines):
    logged = log_of(sandbox, mistake, "--log", "warn")
    assert len(logged) == len(lines), logged
    for line, start in zip(logged, lines):
        assert line.startswith(f"verbena: {start}")


def test_an_overrun_cq_is_named(sandbox):
    assert "QP N: its CQ has overrun" in log_of(sandbox, "overrun", "--log=warn")[0]


def test_without_the_flag_what_an_errno_or_a_completion_tells_is_not_repeated(sandbox):
    assert log_of(sandbox, "busy_pd") == log_of(sandbox, "past_the_end") == []


@pytest.mark.parametrize("flags", [["--log", "info"], ["--LOG= Debug "]])
def test_info_adds_what_qps_do(sandbox, flags):
    logged = log_of(sandbox, "none", *flags)
    assert len(logged) == 6
    assert logged[1].startswith("verbena: QP N: INIT to RTR, with QP N at ")


def test_a_flood_is_cut_short(sandbox):
    logged = log_of(sandbox, "flood", "--log", "warn")
    assert "the queue is full" in logged[0] and "too many lines" in "".join(logged)
    assert len(logged) < 20_000


@pytest.mark.parametrize("words, cause", [
    (["run", "--log", "wran", "true"], 'no level is named "wran", and the nearest is warn'),
    (["run", "--pacp=x", "true"], 'unknown flag "--pacp=x", and the nearest is --pcap'),
    (["stats"], "the nearest is stat"),
])
def test_an_unknown_word_is_refused_with_the_nearest(sandbox, words, cause):
    job = sandbox.run_verbena(*words)
    assert job.wait() == 125 and cause in job.stderr
