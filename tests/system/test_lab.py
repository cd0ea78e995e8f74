"""The lab, the manual's page on lifetimes, and the pool as a package."""

import re
from pathlib import Path

import pytest

pytestmark = pytest.mark.uninstrumented

ROOT = Path(__file__).parents[2]
MANUAL = (ROOT / "docs" / "lifetimes.md").read_text()


def lab(sandbox, *words):
    return sandbox.run_verbena("lab", *words)


@pytest.mark.slow
def test_every_twin_fails_and_the_shipped_code_never_does(sandbox):
    output = lab(sandbox, "--all").finish().stdout
    lessons = len(lab(sandbox).finish().stdout.splitlines())
    assert output.endswith(f"{lessons} lessons, 0 surprises.\n") and lessons >= 13

    # The manual has each rule in the same words, with its lessons.
    for name, number, rule in re.findall(r"^== ([\w-]+):.*\n.*\nRule (\d+): (.*)\.", output, re.M):
        assert re.search(rf"^\| {number} \| \*\*{rule}\.\*\*.*`{name}`", MANUAL, re.M), name


def test_a_lesson_prints_what_the_manual_shows_and_its_schedule_replays(sandbox):
    output = lab(sandbox, "Late_Reference").finish().stdout
    shown = re.search(r"^```text\n(.*?)^```", MANUAL, re.M | re.S)[1]
    assert output.strip() == shown.strip()
    again = re.search(r"Again: verbena lab (.*)", output)[1].split()
    assert lab(sandbox, *again).finish().stdout.strip() in output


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
