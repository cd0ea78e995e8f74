"""One build of verbena, under the libraries and tools of other releases of rdma-core."""

import re

import pytest

from testbed.links import PAIRS, SERVER_IP, SITES, finish_both
from testbed.verbs_tests import run_verbs_tests

TOOLS = "rdma-core/bin"


def with_its_libraries(sandbox):
    return {"LD_LIBRARY_PATH": str(sandbox.folder / "rdma-core/lib")}


def test_the_device_is_there(sandbox, release):
    job = sandbox.run_verbena("run", f"{TOOLS}/ibv_devinfo", "-v").finish()
    assert "PORT_ACTIVE" in job.stdout and "RoCE v2" in job.stdout and job.stderr == ""
    job = sandbox.run_verbena("doctor", env=with_its_libraries(sandbox)).finish()
    first, last = re.search(r"layout of rdma-core (\d+)(?: to (\d+))?", job.stdout).groups()
    assert int(first) <= int(release.name) <= int(last or first)
    assert f".{release.name}." in job.stdout  # In the library's file name.


def test_fork_needs_no_preparation(sandbox):
    script = """
import ctypes
verbs = ctypes.CDLL("libibverbs.so.1")
print(verbs.ibv_fork_init(), verbs.ibv_is_fork_initialized())
"""
    job = sandbox.run_verbena("run", "python3", "-c", script, env=with_its_libraries(sandbox))
    assert job.finish().stdout == "0 2\n"  # IBV_FORK_UNNEEDED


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
    """The verbs tests call every entry that verbena fills in libibverbs' ops table."""
    run_verbs_tests(sandbox, env=with_its_libraries(sandbox))


def test_the_verbs_that_it_has_added(sandbox, release):
    suites = [f"Since{first}.*" for first in (45, 62) if int(release.name) >= first]
    run_verbs_tests(sandbox, only=":".join(suites), env=with_its_libraries(sandbox))


def test_a_persistent_flush_writes_its_pages_to_the_file(sandbox):
    run_verbs_tests(sandbox, ["strace", "-f", "-e", "trace=msync", "-o", "calls"],
                    "Since45.OnlyAMappedFile*", with_its_libraries(sandbox))
    calls = (sandbox.folder / "calls").read_text()
    assert re.findall(r"(\d+), MS_SYNC", calls) == ["12", "8192"]  # From the start of the page.


@pytest.mark.parametrize("link", PAIRS)
def test_flush_and_atomic_write_on_each_link_and_in_the_trace(sandbox, link):
    pair = PAIRS[link](sandbox).with_flags("--trace")
    pair.env = with_its_libraries(sandbox)
    server, client = pair.start("bin/flush_peer", "{port}")
    assert finish_both(server, client) == "all is as it should be\n"
    assert "requester FLUSH [wr_id 0]: next_wqe > start_wqe" in client.stderr
    assert re.search(r"responder FLUSH: .* > execute > queue_reply", server.stderr)
