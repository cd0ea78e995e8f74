"""verbena's answers at the bounds of each argument, beside those that kernel rxe has given."""

import re
from fnmatch import fnmatch
from pathlib import Path

import pytest

from testbed.links import udp_pair

pytestmark = pytest.mark.uninstrumented

TESTS = Path(__file__).parents[1]


def answers(text):
    return dict(line.rsplit(": ", 1) for line in text.splitlines())


def test_the_manual_explains_each_answer_that_is_not_that_of_the_kernel(sandbox):
    ours = answers(udp_pair(sandbox).server.start("bin/bounds").finish().stdout)
    theirs = answers((TESTS / "captures/bounds.txt").read_text())
    differing = {name for name in ours | theirs if ours.get(name) != theirs.get(name)}

    manual = (TESTS.parent / "docs/verbs.md").read_text().split("### Answers at the bounds")[1]
    patterns = [pattern for cell in re.findall(r"^\| (`.*?) \|", manual, re.M)
                for pattern in re.findall(r"`(.*?)`", cell)]
    explained = {pattern: {name for name in differing if fnmatch(name, pattern)}
                 for pattern in patterns}
    assert differing == set().union(*explained.values())
    assert all(explained.values())
