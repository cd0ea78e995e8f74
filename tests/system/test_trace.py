"""--trace shows each request's way through the three tasks."""

import re
from pathlib import Path

import pytest

from testbed.links import finish_both

PAGE = (Path(__file__).parents[2] / "docs/tasks.md").read_text()
START = re.compile(r"verbena: (\d\d:\d\d:\d\d)\.\d{6} \[\d+\] ")


def without_keys(line):
    return re.sub(r"MR 0x[0-9a-f]+", "MR N", line)


def run_sample(sandbox, sample, *flags, env=None):
    """In a fabric of its own, so that its QP numbers start at 0x100."""
    job = sandbox.run_verbena("run", "--fabric", sandbox.folder.name, *flags, "bin/trace_samples",
                              sample, env=env).finish()
    assert job.stdout == ""
    return job.stderr.splitlines()


def trace_of(sandbox, sample, *flags, env=None):
    lines = run_sample(sandbox, sample, *flags, env=env)
    assert all(START.match(line) for line in lines), lines
    return [START.sub("", line) for line in lines]


@pytest.mark.parametrize("sample, heading", [
    ("write", "A WRITE"), ("rnr", "An RNR retry"), ("destroy", "A destroy in mid-flight")])
def test_the_traces_in_the_manual_are_real(sandbox, sample, heading):
    shown = re.search(rf"### {heading}\n.*?```text\n(.*?)```", PAGE, re.S)[1].splitlines()
    real = set(map(without_keys, trace_of(sandbox, sample, "--trace")))
    if sample == "destroy":  # What becomes of the SEND depends on which thread is faster.
        shown = [line for line in shown if "responder" not in line and "is dropped" not in line]
    assert shown
    assert set(map(without_keys, shown)) <= real


@pytest.mark.parametrize("sample", ["write", "read", "rnr", "destroy"])
def test_each_reference_that_is_taken_is_dropped(sandbox, sample):
    text = "\n".join(trace_of(sandbox, sample, "--trace"))
    for take, drop in [(r"takes (MR \w+)", r"drops (MR \w+)"),
                       (r"(QP \w+) .* take the QP", r"(QP \w+) .* drop the QP")]:
        assert re.findall(take, text)
        assert sorted(re.findall(take, text)) == sorted(re.findall(drop, text))


def test_a_request_that_nobody_answers_shows_its_retries(sandbox):
    lines = trace_of(sandbox, "gone", "--trace")
    assert "QP 0x200 PSN 0xfffff0 is dropped, as the QP has no tasks" in lines
    timeouts = [line.split(": ")[1] for line in lines if "response: timeout" in line]
    assert timeouts == ["timeout"] * 7 + ["timeout > error [fails wr_id 7]"]


def test_a_read_completes_with_its_last_response(sandbox):
    passes = [line.split(": ")[1] for line in trace_of(sandbox, "read", "--trace")
              if "completer READ response" in line]
    assert passes == ["check_psn > check_ack > read > update_window"] * 9 + [
        "check_psn > check_ack > read > complete_ack [completes wr_id 7] > update_window"]


@pytest.mark.parametrize("flags, env", [
    (["--trace=0x200"], {}), (["--TRACE= 512 "], {}), ([], {"VERBENA_TRACE": "0X200"})])
def test_one_qp_can_be_followed(sandbox, flags, env):
    lines = trace_of(sandbox, "write", *flags, env=env)
    assert set(re.findall(r"^QP (\w+)", "\n".join(lines), re.M)) == {"0x200"}
    assert [line for line in lines if "execute > acknowledge" in line]


@pytest.mark.parametrize("flags", [[], ["--trace=off"], ["--trace=0xabcdef"]])
def test_nothing_is_printed_unless_a_qp_is_followed(sandbox, flags):
    assert run_sample(sandbox, "write", *flags) == []


@pytest.mark.parametrize("value", ["all of them", "0x1000000", "-5"])
def test_what_is_no_qp_number_is_refused(sandbox, value):
    job = sandbox.run_verbena("run", f"--trace={value}", "true")
    assert job.wait() != 0
    assert f'--trace="{value}": give a QP number' in job.stderr


def test_a_qp_number_without_its_equals_sign_is_explained(sandbox):
    job = sandbox.run_verbena("run", "--trace", "0x100", "true")
    assert job.wait() != 0
    assert "as in --trace=0x100" in job.stderr


def test_the_rate_is_bounded(sandbox):
    lines = run_sample(sandbox, "flood", "--trace")
    seconds = {start[1] for line in lines if (start := START.match(line))}
    assert [line for line in lines if "too many lines" in line]
    assert len(lines) <= 1001 * (len(seconds) + 1)


def test_two_processes_traces_fit_together(pair):
    pair.env = {"VERBENA_TRACE": "on"}
    server, client = pair.start("ib_write_bw", "-F", "-p", "{port}", "-s", 64, "-n", 5)
    finish_both(server, client)
    pattern = r"QP \w+ PSN (\w+) {} RDMA WRITE"
    sent = re.findall(pattern.format("requester"), client.stderr)
    executed = re.findall(pattern.format("responder"), server.stderr)
    assert len(set(executed)) == 5
    assert sent[0] == executed[0]
