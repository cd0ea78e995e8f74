"""The stock tools that look at a device through sysfs and RDMA netlink."""

import json
import re
import signal

import pytest

from testbed.cm_peer import call, serve
from testbed.links import SERVER_IP, VETH, one_host_pair, udp_pair
from testbed.puppet import Puppet

DEVICE = "/sys/class/infiniband/verbena0"


@pytest.fixture
def side(sandbox):
    return one_host_pair(sandbox).server


def shell(side, script):
    job = side.start("bash", "-ec", script).finish()
    assert job.stderr == ""
    return job.stdout


def rdma(side, words):
    return json.loads(side.start("rdma", "-j", *words.split()).finish().stdout)


def verbena(side, command, *jobs):
    job = side.host.start(*side.host.sandbox.launcher, command, "--json",
                          *(one.process.pid for one in jobs))
    return json.loads(job.finish().stdout)["processes"]


@pytest.mark.uninstrumented
def test_ibstat_ibstatus_and_rdma_agree_and_follow_the_link(sandbox):
    pair = udp_pair(sandbox)
    (device,) = rdma(pair.server, "dev")
    output = shell(pair.server, "ibstat; ibstatus; rdma system")
    assert f"Node GUID: 0x{device['node_guid'].replace(':', '')}" in output
    assert "State: Active" in output and "4: ACTIVE" in output and "copy-on-fork on" in output
    (link,) = rdma(pair.server, "link")
    assert (link["ifname"], link["state"], link["netdev"]) == ("verbena0", "ACTIVE", VETH)
    pair.client.host.configure("ip", "link", "set", VETH, "down")
    assert rdma(pair.server, "link")[0]["state"] == "DOWN"
    assert "State: Down" in shell(pair.server, "ibstat")


@pytest.mark.uninstrumented
def test_a_shell_and_its_children_can_enter_and_walk_the_tree(sandbox, side):
    side.host = sandbox.with_own_mounts(side.host)
    side.host.configure("mount", "-t", "tmpfs", "none", "/dev/shm")
    assert shell(side, f"""
        ls -lR /sys/class/infiniband/ {DEVICE}/ /dev/infiniband >/dev/null
        cd /sys/class; readlink -e infiniband/*
        cd {DEVICE}/ports; /bin/pwd; grep -r ACTIVE .; cat ../../*/parent 1/counters/symbol_error
        cp 1/lid /tmp/lid.$$; wc -c </tmp/lid.$$; rm -f /tmp/lid.$$
        exec 7<.; cd /; ls /proc/self/fd/7/
        find /sys/devices/virtual /dev -name 'verbena0' -o -name 'uverbs0' -type c
        ls -A /dev/shm""").split() == [
            "/sys/devices/virtual/infiniband/verbena0",
            "/sys/devices/virtual/infiniband/verbena0/ports", "./1/state:4:", "ACTIVE", VETH, "0",
            "4", "1", "/sys/devices/virtual/infiniband/verbena0", "/dev/infiniband/uverbs0"]


@pytest.mark.uninstrumented
def test_a_program_loads_no_more_than_it_needs(sandbox):
    script = """
import os
os.makedirs("infiniband/dev"); os.listdir("infiniband"); os.stat("/dev"); open("/dev/null")
assert os.listdir("/dev").count("infiniband") == os.listdir("/sys/class").count("infiniband") == 1
assert "rdmav34" not in open("/proc/self/maps").read()
os.listdir("/dev/infiniband")
assert "libibverbs" not in open("/proc/self/maps").read()
"""
    sandbox.run_verbena("run", "python3", "-c", script).finish()


@pytest.mark.uninstrumented
def test_a_child_that_starts_in_the_tree_leaves_its_parent_whole(sandbox):
    """Python starts it with vfork, so the child loads the provider into its parent's memory."""
    script = f"""
import os, subprocess
subprocess.run(["cat", "node_type"], cwd="{DEVICE}")
os.close(fd := os.open("/dev/infiniband/rdma_cm", os.O_RDWR))
assert os.dup(1) == fd
os.write(fd, b"text")
"""
    assert sandbox.run_verbena("run", "python3", "-c", script).finish().stdout == "1: CA\ntext"


@pytest.mark.threaded
def test_rdma_lists_the_resources_that_verbena_ls_does(side):
    server, client = serve(side, 7), call(side)
    assert client.ask("connect", 7) == ["ESTABLISHED"]
    objects = [{**one, "pid": process["pid"]} for process in verbena(side, "ls", server, client)
               for one in process["objects"]]

    def ours(kind, *fields):
        return sorted(tuple(one.get(field, "") for field in ("pid", *fields))
                      for one in objects if one["kind"] == kind)

    def theirs(kind, *fields):
        return sorted(tuple(one.get(field, "") for field in ("pid", *fields))
                      for one in rdma(side, f"resource show {kind}"))
    assert len(ours("QP")) == 2
    assert theirs("qp", "lqpn", "type", "state") == ours("QP", "qpn", "type", "state")
    assert theirs("mr", "mrlen") == ours("MR", "length")
    assert theirs("cq") == ours("CQ") and theirs("pd") == ours("PD")
    assert theirs("cm_id", "state", "lqpn") == ours("CM ID", "state", "qpn")
    assert (client.process.pid, f"{SERVER_IP}:7") in ours("CM ID", "destination")
    (summary,) = rdma(side, "resource")
    assert (summary["qp"], summary["cm_id"], summary["ctx"]) == (2, 3, 2)
    assert re.search(r"state LISTEN ps TCP .* comm cm_peer src-addr 0.0.0.0:7 ",
                     side.start("rdma", "resource", "show", "cm_id").finish().stdout)
    assert side.start("cat", f"{DEVICE}/ports/1/cm_rx_msgs/req").finish().stdout == "1\n"


@pytest.mark.uninstrumented
def test_a_listing_that_overflows_the_socket_is_whole_and_each_device_has_its_own(side):
    side = side.with_flags("--devices", "2")
    server = side.start("ib_write_bw", "-F", "-d", "verbena1", "-q", 2000, "-s", 8, "-t", 1)
    server.wait_for_listener(18515)
    client = side.start("ib_write_bw", "-F", "-q", 2000, "-s", 8, "-t", 1, "-D", 3600, SERVER_IP)
    client.wait_for(lambda: [one["qp"] for one in rdma(side, "resource")] == [2000, 2000],
                    "the QPs exist")
    qps = rdma(side, "resource show qp")
    assert len({one["lqpn"] for one in qps}) == 4000
    assert {(one["ifname"], one["pid"]) for one in qps} == {("verbena1", server.process.pid),
                                                            ("verbena0", client.process.pid)}


def test_the_counters_agree_with_verbena_stat_and_outlast_a_process(side):
    client, server, idle = Puppet(side), Puppet(side), Puppet(side)
    idle.connect(idle)
    assert client.write(client.connect(server)[0], 50) == 0
    links = [one["links"]["shm"] for one in verbena(side, "stat", client.job, server.job)]
    packets, size = (sum(link[name] for link in links) for name in ("sent_pkts", "sent_bytes"))

    def shown():
        files = [f"{DEVICE}/ports/1/{name}" for name in (
            "hw_counters/sent_pkts", "counters/port_xmit_packets", "counters/port_xmit_data")]
        (statistic,) = rdma(side, "statistic")
        values = side.start("cat", *files).finish().stdout.split()
        return [statistic["sent_pkts"], *map(int, values)]
    server.finish()
    assert shown() == [packets, packets, packets, size // 4]
    client.job.stop()
    assert shown() == [packets, packets, packets, size // 4]
    client.job.process.send_signal(signal.SIGKILL)
    assert shown() == [packets, packets, packets, size // 4]


@pytest.mark.uninstrumented
def test_perftest_reports_the_counters_that_it_is_asked_for(sandbox):
    pair = udp_pair(sandbox)
    output = pair.run("ib_send_bw", "-F", "-p", "{port}", "-n", 100, "-s", 64,
                      "-W", "hw_counters/rdma_sends,counters/port_xmit_packets")
    assert re.search(r"rdma_sends=100\b", output)
    assert re.search(rf"port_xmit_packets={pair.client.counters()['links']['udp']['sent_pkts']}\b",
                     output)


@pytest.mark.uninstrumented
@pytest.mark.parametrize("words", ["link delete verbena0", "dev set verbena0 name other",
                                   "statistic qp set link verbena0/1 auto type on"])
def test_a_change_is_refused_with_a_reason(side, words):
    assert "`rdma` cannot change the device" in side.start(
        "sh", "-c", f"rdma {words}; rdma dev show verbena0").finish().stderr


@pytest.mark.uninstrumented
def test_the_devices_take_any_names_and_stay_ours(sandbox):
    pair = one_host_pair(sandbox)
    pair.server = pair.client = pair.server.with_flags("--name", "rxe0, mlx5_1", "--devices=3")
    names = ["rxe0", "mlx5_1", "verbena2"]
    assert [one["ifname"] for one in rdma(pair.server, "dev")] == names
    assert shell(pair.server, "ls /sys/class/infiniband").split() == sorted(names)
    # With this, rxe's provider is there before ours.
    pair.env = {"LD_PRELOAD": sandbox.here.configure(
        "sh", "-c", "echo /usr/lib/*/libibverbs/librxe-rdmav*.so").strip()}
    server, client = pair.start("ibv_rc_pingpong", "-d", "rxe0", "-g", 1, "-p", "{port}")
    assert "iters in" in client.finish().stdout and server.finish().stderr == ""


@pytest.mark.uninstrumented
def test_a_name_that_a_real_device_has_is_refused(sandbox):
    job = sandbox.new_host().start_as_admin("unshare", "--mount", "sh", "-ec", """
        mount -t tmpfs none /sys/class; mkdir -p /sys/class/infiniband/rxe0
        "$0" run --name rxe0 true""", sandbox.verbena)
    assert job.wait() == 125 and 'a real RDMA device is named "rxe0"' in job.stderr


@pytest.mark.uninstrumented
def test_a_copy_serves_programs_that_bypass_libc(sandbox, side):
    for _ in range(2):
        side.host.start(sandbox.verbena, "sysfs", "--name", "rxe0", "a copy/sys").finish()
    device = sandbox.folder / "a copy/sys/class/infiniband/rxe0"
    assert (device / "subsystem/rxe0/ports/1/state").read_text() == "4: ACTIVE\n"
    assert (device / "ports/1/counters/port_xmit_data").read_text() == "0\n"
