"""One build of verbena, under the libraries and tools of other releases of rdma-core."""

import re

import pytest

from testbed.links import SERVER_IP, SITES

TOOLS = "rdma-core/bin"


def with_its_libraries(sandbox):
    return {"LD_LIBRARY_PATH": str(sandbox.folder / "rdma-core/lib")}


def test_the_device_is_there(sandbox, release):
    job = sandbox.run_verbena("run", f"{TOOLS}/ibv_devinfo", "-v").finish()
    assert "PORT_ACTIVE" in job.stdout and "RoCE v2" in job.stdout and job.stderr == ""
    job = sandbox.run_verbena("doctor", env=with_its_libraries(sandbox)).finish()
    assert f"rdma-core {release.name}\n" in job.stdout


@pytest.mark.parametrize("site", SITES)
def test_its_tools(sandbox, site):
    pair = SITES[site](sandbox)
    for words in ["rc", "rc -N -e", "rc -t -j", "uc", "ud", "srq", "xsrq"]:
        service, *flags = words.split()
        output = pair.run(f"{TOOLS}/ibv_{service}_pingpong", "-p", "{port}", "-g", 1, "-n", 50,
                          "-s", 1024, *flags)
        assert ("success" if service == "xsrq" else "50 iters in") in output
    rping = [f"{TOOLS}/rping", "-C", 10, "-V", "-v", "-a", SERVER_IP]
    assert pair.run_cm([*rping, "-s"], [*rping, "-c"]).count("ping data") == 10
    for tool in ("ucmatose", "udaddy"):
        output = pair.run_cm([f"{TOOLS}/{tool}"], [f"{TOOLS}/{tool}", "-s", SERVER_IP])
        assert "return status 0" in output
    assert pair.links_used() == {pair.link}


def test_our_tests_of_every_verb(sandbox):
    """The verbs tests call every entry that verbena fills in libibverbs' ops table. Each test needs
    its own process."""
    def run(*arguments):
        return sandbox.run_verbena("run", "--fabric", sandbox.folder.name, "bin/verbs_tests",
                                   *arguments, env=with_its_libraries(sandbox)).finish().stdout

    listing = run("--gtest_list_tests", "--gtest_filter=-AtTheLimit.*:UnderFaults.*:*Model*")
    tests = [suite + name for suite, names in re.findall(r"^(\S+\.)\n((?:  .*\n)+)", listing, re.M)
             for name in re.findall(r"^  (\S+)", names, re.M)]
    assert len(tests) > 100
    for test in tests:
        assert "[  PASSED  ] 1 test." in run(f"--gtest_filter={test}")
