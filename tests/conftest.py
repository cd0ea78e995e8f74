"""What all the suites that run programs share."""

import os
from pathlib import Path

import pytest

from testbed.sandbox import MissingPrivilege, Sandbox


def pytest_addoption(parser):
    parser.addoption("--build", type=Path, default="build", help="the build folder to test")
    parser.addoption("--tarball", type=Path, help="the tarball to test")
    parser.addoption("--matching", default="", help="run only tests whose ID has this text")


def pytest_collection_modifyitems(config, items):
    """Unlike -k, this takes any text literally."""
    wanted = config.getoption("--matching").lower()
    items[:] = [item for item in items if wanted in item.nodeid.lower()]


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item, call):
    """A missing privilege is a visible skip for users, and stays a failure in CI."""
    report = (yield).get_result()
    if call.excinfo and call.excinfo.errisinstance(MissingPrivilege) and not os.environ.get("CI"):
        report.outcome = "skipped"
        report.longrepr = (str(item.path), item.location[1], str(call.excinfo.value))


@pytest.fixture
def sandbox(request):
    with Sandbox(request.config.getoption("--build").resolve()) as box:
        yield box
