"""Kernels and sandboxes that lack system calls. A seccomp filter stands in for each."""

import pytest

from testbed.links import SERVER_IP, udp_pair
from testbed.perftest import read_result
from testbed.verbs_tests import run_verbs_tests

pytestmark = pytest.mark.uninstrumented

LAUNCHER = """
import errno, os, seccomp, sys
from seccomp import EQ, ERRNO, KILL_PROCESS, NE, Arg
rules = seccomp.SyscallFilter(seccomp.ALLOW)
{}
rules.load()
os.execvp(sys.argv[1], sys.argv[1:])
"""

FILTERS = {
    "linux_4_18": """
for call in "clone3 close_range epoll_pwait2 faccessat2 futex_waitv openat2 pidfd_open".split():
    rules.add_rule(ERRNO(errno.ENOSYS), call)
for populate in (22, 23):
    rules.add_rule(ERRNO(errno.EINVAL), "madvise", Arg(2, EQ, populate))
rules.add_rule(ERRNO(errno.EOPNOTSUPP), "preadv2", Arg(5, NE, 0))
rules.add_rule(ERRNO(errno.ENOPROTOOPT), "setsockopt", Arg(1, EQ, 17), Arg(2, EQ, 104))  # UDP_GRO
rules.add_rule(ERRNO(errno.EPERM), "setsockopt", Arg(1, EQ, 1), Arg(2, EQ, 25))  # SO_BINDTODEVICE
""",
    # Docker refuses these with an error. Here they kill, so that no use goes unnoticed.
    "docker": """
for call in '''add_key bpf get_mempolicy io_uring_setup kcmp keyctl mbind migrate_pages mount
               move_pages perf_event_open pidfd_getfd process_madvise set_mempolicy setns unshare
               userfaultfd'''.split():
    rules.add_rule(KILL_PROCESS, call)
rules.add_rule(ERRNO(errno.ENOSYS), "clone3")
""",
}


def under(name):
    return ["/usr/bin/python3", "-c", LAUNCHER.format(FILTERS[name])]


@pytest.mark.slow
def test_memory_and_events_on_linux_4_18(sandbox):
    run_verbs_tests(sandbox, under("linux_4_18"), only="Memory.*:Cq.*:*Wait*:*Blocking*:RdmaCm.*")


@pytest.mark.parametrize("name", FILTERS)
def test_stock_programs_on_a_network(sandbox, name):
    pair = udp_pair(sandbox)
    for gid in (0, 1):  # Link-local IPv6, and IPv4.
        output = pair.run(*under(name), "ib_send_bw", "-F", "-e", "-p", "{port}", "-x", gid,
                          "-n", 200)
        assert read_result(output, is_bandwidth=True).iterations == 200
    rping = [*under(name), "rping", "-C", 10, "-V", "-v", "-a", SERVER_IP]
    assert pair.run_cm([*rping, "-s"], [*rping, "-c"]).count("ping data") == 10
    assert pair.links_used() == {"udp"}


def test_closefrom_without_close_range(sandbox):
    job = sandbox.run_verbena("run", *under("linux_4_18"), "bin/habits", "closefrom")
    assert job.finish().stderr == ""
