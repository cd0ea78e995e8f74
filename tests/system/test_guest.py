"""What verbena must not do in its user's process."""

import re
from pathlib import Path

import pytest

from testbed.links import dpdk_pair, shm_pair
from testbed.sandbox import free_port

pytestmark = pytest.mark.uninstrumented


def symbols(sandbox, *arguments):
    return set(sandbox.here.configure("nm", "--format=just-symbols", *arguments).split())


@pytest.mark.parametrize("library, intended", [
    ("rdmav34", ""),
    ("dpdk", "verbena_dpdk_module"),
    ("shim", """
        close close_range closefrom dup dup2 dup3 fcntl fcntl64 ioctl read syscall write fopen
        fopen64 freopen freopen64 fseek open open64 openat openat64 pread pread64 rewind access
        canonicalize_file_name eaccess euidaccess faccessat readlink readlinkat realpath fstat
        fstat64 fstatat fstatat64 lstat lstat64 stat stat64 statx __fxstat __fxstat64 __fxstatat
        __fxstatat64 __lxstat __lxstat64 __xstat __xstat64 getxattr lgetxattr listxattr llistxattr
        statfs statfs64 statvfs statvfs64 closedir getdents64 opendir readdir readdir64 readdir_r
        readdir64_r rewinddir scandir scandir64 scandirat scandirat64 seekdir telldir chdir fchdir
        get_current_dir_name getcwd fts_children fts_close fts_open fts_read fts64_children
        fts64_close fts64_open fts64_read ftw ftw64 glob glob64 nftw nftw64 bind connect getsockname
        recv recvfrom recvmsg send sendmsg sendto setsockopt socket __getcwd_chk __open_2 __open64_2
        __openat_2 __openat64_2 __pread_chk __pread64_chk __read_chk __readlink_chk __readlinkat_chk
        __realpath_chk __recv_chk __recvfrom_chk epoll_ctl epoll_pwait epoll_wait poll ppoll
        __poll_chk brk free malloc_trim mmap mmap64 mprotect mremap munmap pkey_mprotect realloc
        sbrk dlsym shmat shmdt verbena_shim_attach"""),
])
def test_only_the_intended_symbols_are_exported(sandbox, library, intended):
    path = sandbox.folder / f"lib/verbena/libverbena-{library}.so"
    assert symbols(sandbox, "--dynamic", "--defined-only", path) == set(intended.split())


def test_the_shim_loads_nothing_but_libc(sandbox):
    headers = sandbox.here.configure("objdump", "-p", "lib/verbena/libverbena-shim.so")
    assert re.findall(r"NEEDED\s+(\S+)", headers) == ["libc.so.6"]


@pytest.mark.parametrize("module", ["transport", "cm"])
def test_the_protocols_call_nothing_that_does_io_or_reads_a_clock(sandbox, module):
    archive = sandbox.build / f"datapath/{module}/libverbena_{module}.a"
    needed = symbols(sandbox, "--undefined-only", archive)
    of_libc = {name for name in needed if not name.startswith("_") and not name.endswith(":")}
    assert of_libc <= {"memcpy", "memmove", "memset", "memcmp", "strcmp", "strlen",
                       "pthread_mutex_lock", "pthread_mutex_unlock"}
    assert not [name for name in needed if "clock3now" in name or "thread6" in name]


def test_with_no_flag_no_network_socket_is_opened(sandbox):
    job = sandbox.run_verbena("run", "--", "strace", "-f", "-e", "trace=socket",
                              "bin/verbs_tests", "--gtest_filter=Post.*").finish()
    assert set(re.findall(r"socket\((\w+)", job.stderr)) == {"AF_UNIX", "AF_NETLINK"}


# These calls depend on time, not on messages: the lease's timer, and a poller's sleeps when busy.
WHILE_BUSY = "trace=!timerfd_settime,futex,sched_yield,ppoll,epoll_ctl,epoll_wait,preadv2"


@pytest.mark.parametrize("make_pair", [shm_pair, dpdk_pair])
def test_the_data_path_makes_no_system_call_for_each_message(sandbox, make_pair):
    messages = 500_000
    server, client = make_pair(sandbox).start(
        "strace", "-c", "-U", "calls", "-e", WHILE_BUSY,
        "ib_write_bw", "-F", "-p", "{port}", "-s", 8, "-n", messages)
    server.finish()
    (calls,) = re.findall(r"(\d+) total", client.finish().stderr)
    # If the two ends have to share a core, each batch of 16 costs a doorbell.
    assert int(calls) < messages / 4


@pytest.mark.parametrize("make_pair", [shm_pair, dpdk_pair])
def test_a_polled_ping_pong_makes_no_system_call_and_no_allocation(sandbox, make_pair):
    """On a busy machine a thread asks the kernel how busy, sleeps, and rings for a peer that does.
    So on shared memory one thread plays both ends, and only some blocks need be undisturbed.
    """
    pair = make_pair(sandbox)
    command = ["strace", "-e", WHILE_BUSY, "bin/ping_pong"]
    jobs = [pair.client.start(*command)] if pair.link == "shm" else pair.start(*command, "{port}")
    for job in jobs:
        assert job.finish().stdout == "0 allocations\n"
        calls = re.sub(r"^openat.*/schedstat.*\nread.*\nclose.*\n", "", job.stderr, flags=re.M)
        blocks = re.split(r"^getppid.*\n", calls, flags=re.M)[1:-1]
        assert len(blocks) == 29 and "" in blocks
    assert pair.client.counters()["links"][pair.link]["rcvd_pkts"] >= 3000


def test_dpdk_leaves_the_programs_affinity_and_output_alone(sandbox):
    pair = dpdk_pair(sandbox)
    server = pair.server.start("ibv_rc_pingpong", "-g", 1, "-p", port := free_port())
    server.wait_for_listener(port)

    def affinity(process):
        return re.findall(r"Cpus_allowed:.*", Path(f"/proc/{process}/status").read_text())
    assert affinity(server.process.pid) == affinity("self")

    pair.client.start("ibv_rc_pingpong", "-g", 1, "-p", port, "127.0.0.1").finish()
    assert server.finish().stderr == ""
    assert all(re.search("address|seconds", line) for line in server.stdout.splitlines())
