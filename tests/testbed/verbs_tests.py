"""Runs the tests of tests/verbs/ in surroundings other than those of ctest."""

import re
from collections.abc import Mapping, Sequence

from .sandbox import Sandbox, Word


def run_verbs_tests(sandbox: Sandbox, wrapper: Sequence[Word] = (), only: str = "*",
                    env: Mapping[str, str] | None = None) -> None:
    """Each test needs its own process. The slow ones, which are random, are left out."""
    def run(*arguments: str) -> str:
        return sandbox.here.start(*wrapper, *sandbox.launcher, "run", "--fabric",
                                  sandbox.folder.name, "bin/verbs_tests", *arguments,
                                  env=env).finish().stdout

    left_out = "AtTheLimit.*:UnderFaults.*:*Model*:InfiniBand.*" + ":Since??.*" * (only == "*")
    listing = run("--gtest_list_tests", f"--gtest_filter={only}-{left_out}")
    tests = [suite + name for suite, names in re.findall(r"^(\S+\.)\n((?:  .*\n)+)", listing, re.M)
             for name in re.findall(r"^  (\S+)", names, re.M)]
    assert len(tests) > (100 if only == "*" else 0)
    for test in tests:
        assert "[  PASSED  ] 1 test." in run(f"--gtest_filter={test}")
