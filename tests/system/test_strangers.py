"""Another user's processes can reach nothing of ours."""

import os
import re
from pathlib import Path

import pytest

from testbed.links import one_host_pair
from testbed.puppet import RETRY_EXCEEDED, Puppet
from testbed.sandbox import NOBODY, MissingPrivilege

STRANGER = ["setpriv", "--reuid", "65533", "--regid", "65533", "--clear-groups"]

# Connects to each endpoint that it is given, and waits to be hung up on: for a wrong key, and for
# too many connections that stay silent.
KNOCK = """
import os, socket, sys
for name in sys.argv[1:]:
    doors = [socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) for _ in range(18)]
    for door in doors:
        door.connect("\\0" + name)
    assert doors[0].recv(1) == b""
    socket.send_fds(doors[-1], [bytes(16)], [os.memfd_create("ring")])
    assert doors[-1].recv(1) == b""
"""


@pytest.fixture
def side(sandbox):
    if os.geteuid() != 0:
        raise MissingPrivilege("only root can act as two users")
    return one_host_pair(sandbox).server


def registry_of(side):
    return Path(f"/dev/shm/verbena-{NOBODY}-{os.stat(f'/proc/{side.host.holder}/ns/net').st_ino}")


def test_another_user_reaches_no_qp(side):
    ours = Puppet(side)
    theirs = Puppet(side, launch=lambda *words: side.host.start_as_admin(
        *STRANGER, *side.host.sandbox.launcher, "run", "--", *words))
    assert theirs.write(theirs.connect(ours, timeout=8)[0]) == RETRY_EXCEEDED

    sockets = Path(f"/proc/{ours.pid}/net/unix").read_text()
    doors = [name for inode, name in re.findall(r"(\d+) @(verbena/\w+)", sockets)
             if any(str(fd.readlink()) == f"socket:[{inode}]"
                    for fd in Path(f"/proc/{ours.pid}/fd").iterdir())]
    assert doors
    side.host.start_as_admin(*STRANGER, "python3", "-c", KNOCK, *doors).finish()

    assert ours.job.stderr.count("is turned away") == 1

    for command in (["cat", registry_of(side)], ["rm", "-f", registry_of(side)],
                    [*side.host.sandbox.launcher, "inject", ours.pid, "device-fatal"]):
        job = side.host.start_as_admin(*STRANGER, *command)
        assert job.wait() != 0
        assert re.search("Permission denied|not permitted", job.stderr)
    assert ours.write(ours.connect(ours)[0]) == 0
    ours.finish()
    theirs.finish()


@pytest.mark.parametrize("squat", ["touch {}; chmod 666 {}", "mkfifo {}", "ln -s /dev/null {}"])
def test_another_user_who_takes_the_registrys_name_blocks_nobody(side, squat):
    name = registry_of(side)
    name.unlink(missing_ok=True)  # A namespace that had this number may have left it.
    side.host.sandbox.callback(name.unlink, missing_ok=True)
    side.host.configure(*STRANGER, "sh", "-c", squat.replace("{}", str(name)))
    early = [Puppet(side) for _ in range(4)]
    for puppet in early[1:]:
        assert puppet.write(puppet.connect(early[0])[0]) == 0
    assert name.lstat().st_uid == 65533

    name.unlink()
    late = Puppet(side)
    assert late.write(late.connect(early[0])[0]) == 0
    for puppet in (*early, late):
        puppet.finish()
    assert not list(name.parent.glob(f"{name.name}.*"))
