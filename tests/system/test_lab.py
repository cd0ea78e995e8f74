"""The lab, the manual's page on lifetimes, and the pool as a package."""

import re
from pathlib import Path

import pytest

from testbed.jobs import wait_until

pytestmark = pytest.mark.uninstrumented

ROOT = Path(__file__).parents[2]
MANUAL = (ROOT / "docs" / "lifetimes.md").read_text()
# The fourth column of the table of rules.
LESSONS = sorted({lesson for row in re.findall(r"^\| \d+ \| \*\*.*", MANUAL, re.M)
                  for lesson in re.findall(r"`([\w-]+)`", row.split("|")[4])})


def lab(sandbox, *words):
    return sandbox.run_verbena("lab", *words)


@pytest.mark.slow
@pytest.mark.parametrize("lesson", LESSONS)
def test_the_twin_fails_and_the_shipped_code_never_does(sandbox, lesson):
    output = lab(sandbox, lesson).finish().stdout
    assert "The broken twin fails" in output and "The shipped code passes" in output


def test_all_lessons_run_and_are_in_the_manual(sandbox):
    output = lab(sandbox, "--all", "--preemptions", 0).finish().stdout
    listed = [line.split()[0] for line in lab(sandbox).finish().stdout.splitlines()]
    assert sorted(listed) == LESSONS and len(listed) >= 13
    assert output.endswith(f"{len(listed)} lessons, 0 surprises.\n")

    # The manual has each rule in the same words, with its lessons.
    for name, number, rule in re.findall(r"^== ([\w-]+):.*\n.*\nRule (\d+): (.*)\.", output, re.M):
        assert re.search(rf"^\| {number} \| \*\*{rule}\.\*\*.*`{name}`", MANUAL, re.M), name


def test_a_lesson_prints_what_the_manual_shows_and_its_schedule_replays(sandbox):
    output = lab(sandbox, "Late_Reference").finish().stdout
    shown = re.search(r"^```text\n(.*?)^```", MANUAL, re.M | re.S)[1]
    assert output.strip() == shown.strip()
    again = re.search(r"Again: verbena lab (.*)", output)[1].split()
    assert lab(sandbox, *again).finish().stdout.strip() in output


def test_nothing_on_the_host_disturbs_a_lesson(sandbox):
    host = sandbox.new_host()
    job = host.start(sandbox.verbena, "lab", "stale-cache")

    def is_over_after_a_disturbance():
        for change in ("add", "del"):
            host.configure("ip", "addr", change, "198.18.0.1/32", "dev", "lo")
        asked = sandbox.run_verbena("ls", job.process.pid)
        assert asked.wait() != 0 and re.search("does not have|no process|cannot look", asked.stderr)
        return job.process.poll() is not None

    wait_until(is_over_after_a_disturbance, "the lesson is over")
    assert job.finish().stdout == lab(sandbox, "stale-cache").finish().stdout


@pytest.mark.parametrize("words, cause", [
    (["nosuch"], 'no lesson is named "nosuch"'),
    (["timer", "--replay", "soon"], '"soon" is not a schedule'),
    (["--replay", "1:1"], "requires LESSON"),
])
def test_a_wrong_word_is_named(sandbox, words, cause):
    job = lab(sandbox, *words)
    assert job.wait() == 125 and cause in job.stderr


@pytest.mark.slow
def test_the_pool_installs_on_its_own_and_its_example_runs(sandbox):
    (sandbox.folder / "pool").symlink_to(ROOT / "pool")
    script = re.search(r"^```sh\n(.*?)^```", MANUAL, re.M | re.S)[1]
    assert sandbox.here.configure("sh", "-ec", script).endswith(
        "lifetimes has a member\nthe room is closed\nits handle finds nothing\n")
