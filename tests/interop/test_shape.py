"""sysfs and `rdma` show the same things for verbena as for kernel rxe."""

import json
import re
from pathlib import Path

SCRIPT = ["/usr/bin/python3", Path(__file__).with_name("shape.py")]

# docs/tools.md has the reason for each.
ONLY_RXE = (r".*/autosuspend_delay_ms -"
            r"|rdma resource show (mr: [lr]key|pd: local_dma_lkey|cq: poll-ctx) .*")
ONLY_OURS = r"device/(device|ports/1/(hw_)?counters)\b.*|rdma (statistic: |dev: fw ).*"


def test_one_script_sees_the_same_shape(guest, host):
    theirs = set(json.loads(guest.start(*SCRIPT, "rxe0", guest.IP).finish().stdout))
    ours = set(json.loads(host.start_as_admin(host.sandbox.verbena, "run", *SCRIPT, "verbena0",
                                              guest.HOST_IP).finish().stdout))
    assert len(ours & theirs) > 200
    assert [one for one in theirs - ours if not re.fullmatch(ONLY_RXE, one)] == []
    assert [one for one in ours - theirs if not re.fullmatch(ONLY_OURS, one)] == []


def test_in_the_guest_the_tools_show_both_devices(guest):
    def run(script):
        return guest.start("bin/verbena", "run", "sh", "-ec", script).finish().stdout
    for command in ("rdma dev", "rdma link", "rdma resource", "rdma statistic", "ibstat -l",
                    "cd /sys/class/infiniband; grep ACTIVE */ports/1/state"):
        assert re.findall(r"rxe0|verbena0", run(command)) == ["rxe0", "verbena0"], command
    assert "type GSI" in run("rdma resource show qp")
    assert "renamed" in run("rdma dev set rxe0 name renamed; ibv_devices;"
                            "rdma dev set renamed name rxe0")
