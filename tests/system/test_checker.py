"""verbena run --check, on faulty programs and on sound ones."""

import re
from pathlib import Path

import pytest

from testbed.links import SERVER_IP, finish_both

pytestmark = pytest.mark.uninstrumented

SOURCE = (Path(__file__).parents[1] / "programs" / "misuse.cpp").read_text().splitlines()
FATAL = 70


def marked_lines(sample):
    start = next(i for i, line in enumerate(SOURCE) if line.startswith(f"void {sample}("))
    return {i + 1 for i in range(start, SOURCE.index("}", start)) if SOURCE[i].endswith("// here")}


def rules_in(output):
    return re.findall(r"^verbena: (\w+: [\w-]+):", output, re.M)


@pytest.mark.parametrize("sample, rule, names", [
    ("use_after_destroy", "error: use-after-destroy", "ibv_poll_cq is given CQ 0x"),
    ("use_after_close", "error: use-after-destroy", "ibv_alloc_mw is given PD 0x"),
    ("destroyed_address", "error: use-after-destroy", "is given AH 0x"),
    ("double_destroy", "error: double-destroy", "ibv_dealloc_pd is given PD 0x"),
    ("stale_lkey", "error: stale-lkey", "whose MR has been deregistered"),
    ("stale_rkey", "error: stale-rkey", "the rkey of MR 0x"),
    ("refused_rkey", "error: refused-rkey", "rkey 0x1:"),
    ("mr_in_use", "error: mr-in-use", "request 7 was posted to QP 0x"),
    ("unmapped_memory", "error: unmapped-memory", "munmap is given"),
    ("memory_unmapped_unseen", "error: unmapped-memory", "before its completion was polled"),
    ("freed_memory", "error: unmapped-memory", "free is given"),
    ("freed_small_block", "error: unmapped-memory", "free is given"),
    ("unsignaled_buffer_changed", "error: send-buffer-changed", "of an unsignaled request"),
    ("never_signaled", "error: send-queue-full", "signal at least one request in 64"),
    ("never_polled", "warning: send-queue-full", "more than 64 requests"),
    ("attached_qp", "error: has-dependents", "is still used by multicast group ff0e:1::"),
    ("send_buffer_changed", "error: send-buffer-changed", "was posted to QP 0x"),
    ("unacknowledged_events", "error: unacknowledged-events", "destroying CQ 0x"),
    ("has_dependents", "error: has-dependents", "is still used by QP 0x"),
    ("bound_window", "error: has-dependents", "is still used by window 0x"),
    ("alive_at_exit", "warning: alive-at-exit", "PD 0x"),
])
def test_a_report_names_the_rule_the_object_and_the_lines(sandbox, sample, rule, names):
    job = sandbox.run_verbena("run", "--check", "bin/misuse", sample).finish()
    assert job.stdout == "the program goes on\n"
    assert rules_in(job.stderr) == [rule]
    assert names in job.stderr
    shown = re.findall(rf"{sample}\S* at \S*misuse.cpp:(\d+)", job.stderr)
    assert set(map(int, shown)) >= marked_lines(sample) != set()


@pytest.mark.parametrize("sample, status", [("double_destroy", FATAL), ("stale_rkey", FATAL),
                                            ("never_signaled", FATAL), ("never_polled", 0),
                                            ("alive_at_exit", 0), ("none", 0)])
def test_fatal_stops_at_an_error_and_at_nothing_else(sandbox, sample, status):
    job = sandbox.run_verbena("run", "--check=FATAL", "--", "bin/misuse", sample)
    assert job.wait() == status
    assert ("goes on" in job.stdout) == (status == 0)
    assert (job.stderr == "") == (sample == "none")


def test_without_the_flag_nothing_is_checked(sandbox):
    assert sandbox.run_verbena("run", "bin/misuse", "send_buffer_changed").finish().stderr == ""


@pytest.mark.parametrize("command", ["ibv_rc_pingpong -g 1 -c", "ibv_rc_pingpong -g 1 -e -N",
                                     "ibv_srq_pingpong -g 1", "ib_write_bw -F -n 500"])
def test_stock_programs_are_clean(site, command):
    site.env = {"VERBENA_CHECK": "fatal"}
    server, client = site.start(*command.split(), "-p", "{port}")
    finish_both(server, client)
    assert "verbena: error" not in server.stderr + client.stderr


def test_rping_is_clean(site):
    site.env = {"VERBENA_CHECK": "fatal"}
    common = ["rping", "-C", 100, "-V", "-v", "-a", SERVER_IP]
    assert site.run_cm([*common, "-s"], [*common, "-c"]).count("ping data") == 100
