"""Fabrics across users and containers, and what a client is told when it finds nobody."""

import os
import re
import struct

import pytest

from testbed.cm_peer import call, serve
from testbed.links import SERVER_IP, Side, one_host_pair
from testbed.puppet import RETRY_EXCEEDED, Puppet
from testbed.sandbox import NOBODY, Host, MissingPrivilege

pytestmark = pytest.mark.uninstrumented

STRANGER = 65533


@pytest.fixture
def host(sandbox):
    if os.geteuid() != 0:
        raise MissingPrivilege("only root can act as two users")
    return one_host_pair(sandbox).server.host


def as_user(host, user, *flags, group=None):
    ids = ["--reuid", str(user), "--regid", str(group or user), "--clear-groups"]
    return Side(Host(host.sandbox, [*host.enter, "setpriv", *ids]), f"user-{user}-{group}", flags,
                is_admin=True)


def in_container(host, folder, user, place):
    """It has its own processes and /dev/shm, and sees the folder at a path of its own."""
    (host.sandbox.folder / place).mkdir()
    bwrap = ["bwrap", "--die-with-parent", "--unshare-pid", "--unshare-ipc", "--bind", "/", "/",
             "--dev", "/dev", "--chmod", "1777", "/dev/shm", "--proc", "/proc",
             "--bind", str(folder), str(host.sandbox.folder / place)]
    return as_user(Host(host.sandbox, [*host.enter, *bwrap]), user, "--fabric-dir", place)


def make_folder(host, owner, group, mode):
    (folder := host.sandbox.folder / "fabric").mkdir()
    os.chown(folder, owner, group)
    folder.chmod(mode)
    return folder


@pytest.mark.parametrize("first", [0, 1])
def test_nobody_and_root_exchange_checked_data_from_two_containers(host, first):
    folder = make_folder(host, int(NOBODY), 0, 0o755)
    sides = [in_container(host, folder, NOBODY, "one"), in_container(host, folder, 0, "two")]
    server = serve(sides[first], 7)
    client = call(sides[1 - first])
    assert client.ask("connect", 7) == ["ESTABLISHED"] and client.ask("check", 7) == ["same"]

    watcher = as_user(host, 0, "--fabric-dir", str(folder))
    listed = watcher.start("rdma", "resource", "show", "mr").finish().stdout
    assert len(set(re.findall(r"pid (\d+) comm cm_peer", listed))) == 2 and "key" not in listed
    assert server.stderr == client.stderr == ""


def acl_for(user):
    entries = [(1, 7, -1), (2, 7, user), (4, 5, -1), (0x10, 7, -1), (0x20, 5, -1)]
    return struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)


@pytest.mark.parametrize("right", ["group", "acl"])
def test_whoever_may_write_gets_in_and_nobody_else(host, right):
    folder = make_folder(host, 1001, 2000, 0o775)
    if right == "acl":
        os.setxattr(folder, "system.posix_acl_access", acl_for(1002))
    flags = ["--fabric-dir", str(folder)]
    first = Puppet(as_user(host, 1002, *flags, group=2000 if right == "group" else None))
    first.connect(first)

    stranger = as_user(host, STRANGER, *flags, group=1002)
    job = stranger.start("true")
    assert job.wait() == 125 and "each member may write to" in job.stderr
    (registry,) = folder.iterdir()
    job = stranger.host.start_as_admin("cat", registry)
    assert job.wait() != 0 and "Permission denied" in job.stderr
    lock = stranger.host.start_as_admin("flock", "-F", folder, "sh", "-c", "echo held; exec cat")
    lock.wait_for_output("held")

    owner = Puppet(as_user(host, 1001, *flags))
    assert owner.write(owner.connect(first)[0]) == 0
    first.finish()
    owner.finish()
    assert list(folder.iterdir()) == []


def test_a_client_that_retries_is_told_once_why_it_finds_nobody(host):
    def told(client):
        assert client.ask("connect", 7, 7) == ["REJECTED"] * 2
        (line,) = client.stderr.splitlines()
        client.kill()
        return line
    assert re.search("listens on port 7; start the server", told(call(as_user(host, 0))))
    serve(as_user(host, NOBODY), 7)
    assert re.search(f"as user {NOBODY}; .* --fabric-dir", told(call(as_user(host, 0))))
    assert re.search("another --fabric; .* --fabric NAME",
                     told(call(as_user(host, NOBODY, "--fabric", "other"))))
    apart = host.sandbox.with_own_mounts(host)
    apart.configure("mount", "-t", "tmpfs", "none", "/dev/shm")
    assert re.search("another /dev/shm; .* --fabric-dir",
                     told(call(as_user(apart, NOBODY), SERVER_IP)))


def test_a_qp_whose_peer_is_another_users_is_told_so(host):
    ours, theirs = Puppet(as_user(host, 0)), Puppet(as_user(host, NOBODY))
    for _ in range(2):
        assert ours.write(ours.connect(theirs, timeout=8, retries=0)[0]) == RETRY_EXCEEDED
    (line,) = ours.job.stderr.splitlines()
    assert re.search(f"has QP 0x.* as user {NOBODY}; .* --fabric-dir", line)
