"""verbena on the host, and kernel rxe in the guest, in both roles."""

import itertools
import re
from pathlib import Path

import pytest

from testbed.links import dpdk_flags, finish_both

DPDK_IP = "198.18.0.3"
PORTS = itertools.count(20000)


class Ours:
    def __init__(self, guest, host, link):
        self.host, self.verbena = host, host.sandbox.verbena
        self.tcp_ip = self.roce_ip = guest.HOST_IP
        self.flags = ["--netdev", guest.TAP]
        if link == "dpdk":
            self.roce_ip = DPDK_IP
            self.flags = dpdk_flags("interop", f"net_af_packet0,iface={guest.TAP}", DPDK_IP)

    def start(self, *argv):
        return self.host.start_as_admin(self.verbena, "run", *self.flags, "--", *argv)

    def wait_for_listener(self, job, port):
        job.wait_for_listener(port)

    def wait_for_cm_listener(self, job):
        job.wait_for_cm_listener()


@pytest.fixture(params=["udp", "dpdk"])
def link(request):
    return request.param


@pytest.fixture(params=["verbena_serves", "rxe_serves"])
def roles(request, guest, host, link):
    """Returns the server and the client: verbena is one, and kernel rxe is the other."""
    guest.tcp_ip = guest.roce_ip = guest.IP
    ends = [Ours(guest, host, link), guest]
    return ends if request.param == "verbena_serves" else ends[::-1]


def run(roles, *command):
    server, client = roles
    port = next(PORTS)
    words = [port if word == "{port}" else word for word in command]
    job = server.start(*words)
    server.wait_for_listener(job, port)
    return finish_both(job, client.start(*words, server.tcp_ip))


def run_cm(roles, server_command, client_command):
    server, client = roles
    job = server.start(*server_command)
    server.wait_for_cm_listener(job)
    return finish_both(job, client.start(*client_command, server.roce_ip))


@pytest.mark.parametrize("service", ["rc", "uc", "ud"])
def test_pingpong(roles, service):
    assert "50 iters in" in run(roles, f"ibv_{service}_pingpong", "-p", "{port}", "-g", 1,
                                "-n", 50, "-s", 1024 if service == "ud" else 4096, "-c")


@pytest.mark.parametrize("service", ["rc", "ud"])
def test_pingpong_over_ipv6(roles, service):
    assert "50 iters in" in run(roles, f"ibv_{service}_pingpong", "-p", "{port}", "-g", 0,
                                "-n", 50, "-s", 1024)


@pytest.mark.parametrize("measure", ["bw", "lat"])
@pytest.mark.parametrize("operation", ["write", "read", "atomic"])
def test_perftest(roles, operation, measure):
    output = run(roles, f"ib_{operation}_{measure}", "-p", "{port}", "-x", 1, "-F", "-n", 20)
    assert re.search(r"^ *\d+ +20 ", output, re.M)


@pytest.mark.parametrize("service", ["RC", "UC", "UD"])
def test_every_byte_arrives(roles, service):
    largest = 256 << 10 if service == "RC" else 8 << 10
    assert "up to MTU 1024" in run(roles, "bin/bytecheck", "{port}", service, 1, 17, largest)


def test_every_byte_arrives_under_faults(guest, roles):
    (ours,) = (end for end in roles if isinstance(end, Ours))
    ours.flags = [*ours.flags, "--fault", "loss=2%,reorder=1%,dup=1%,corrupt=0.5%"]
    # Linux 6.12 cannot repeat a response near an empty READ or WRITE. See docs/verbs.md.
    smallest = 1 if guest.suite == "trixie" and roles[0] is guest else 0
    assert "up to MTU 1024" in run(roles, "bin/bytecheck", "{port}", "RC", 1, 14,
                                   f"{smallest}-{64 << 10}")


def test_a_read_of_8_mib_under_loss_arrives_whole(roles):
    (ours,) = (end for end in roles if isinstance(end, Ours))
    # After each loss, rxe requests the whole rest of the READ again, and the emulated machine is
    # slow to discard the surplus responses.
    ours.flags = [*ours.flags, "--fault", "loss=0.2%" if ours is roles[0] else "loss=1%"]
    assert f"{8 << 20} bytes" in run(roles, "bin/bytecheck", "{port}", "READ", 1, 16, 8 << 20)


def test_flush_and_atomic_write_in_both_directions(guest, roles):
    if guest.suite == "bookworm":
        pytest.skip("Linux 6.1 has neither")
    libraries = guest.host.sandbox.build / "rdma-core/56/lib"  # As in Debian 13.
    assert "all is as it should be" in run(roles, "env", f"LD_LIBRARY_PATH={libraries}",
                                           "bin/flush_peer", "{port}")


def test_the_recorded_answers_at_the_bounds_are_those_of_the_kernel(guest):
    if guest.suite == "bookworm":
        pytest.skip("they are those of Debian 13")
    recorded = Path(__file__).parents[1] / "captures/bounds.txt"
    assert guest.start("bin/bounds").finish().stdout == recorded.read_text()


def test_rping(roles):
    common = ["rping", "-C", 5, "-V", "-v", "-S", 5000, "-p", next(PORTS)]
    output = run_cm(roles, [*common, "-s", "-a", "0.0.0.0"], [*common, "-c", "-a"])
    assert output.count("ping data") == 5


@pytest.mark.parametrize("tool", ["ucmatose", "udaddy"])
def test_cm_example(roles, tool):
    assert "return status 0" in run_cm(roles, [tool], [tool, "-s"])


def test_no_listener_rejects(roles):
    server, client = roles
    server.wait_for_cm_listener(listener := server.start("rping", "-s", "-C", 1, "-a", "0.0.0.0"))
    job = client.start("rping", "-c", "-p", 1, "-a", server.roce_ip)
    assert job.wait() != 0
    assert "REJECTED, error 8" in job.stdout + job.stderr
    finish_both(listener, client.start("rping", "-c", "-C", 1, "-a", server.roce_ip))


@pytest.mark.parametrize("device", ["rxe0", "verbena0"])
def test_in_the_guest_both_devices_work_side_by_side(guest, device):
    run_it = ["bin/verbena", "run", "--"]
    listed = guest.start(*run_it, "ibv_devices").finish().stdout
    assert sorted(re.findall(r"rxe0|verbena0", listed)) == ["rxe0", "verbena0"]
    port = next(PORTS)
    command = [*run_it, "ibv_rc_pingpong", "-d", device, "-g", 1, "-n", 20, "-p", port]
    guest.wait_for_listener(server := guest.start(*command), port)
    assert "20 iters in" in finish_both(server, guest.start(*command, "127.0.0.1"))


@pytest.mark.parametrize("arguments, line", [
    (["-s", "-a", "198.18.0.2"], "198.18.0.2 belongs to the real RDMA device rxe0"),
    (["-c", "-a", "198.18.0.1"], "198.18.0.2 belongs to the real RDMA device rxe0"),
    (["-s", "-a", "0.0.0.0"], "gets no requests from the real RDMA device rxe0")])
def test_in_the_guest_a_cm_id_says_that_it_misses_the_real_device(guest, arguments, line):
    job = guest.start("sh", "-c", """mkfifo /dev/shm/$$; "$@" 2>/dev/shm/$$ &
        head -1 /dev/shm/$$; kill $!; wait""", "-", "bin/verbena", "run", "rping", *arguments)
    assert line in job.finish().stdout


def test_in_the_guest_netdev_says_that_the_kernel_has_the_port(guest):
    job = guest.start("bin/verbena", "run", "--netdev", "eth0", "--", "rping", "-s", "-a", guest.IP)
    assert job.wait() != 0
    assert "the kernel's rdma_rxe" in job.stdout


def test_the_dpdk_link_meets_the_kernel_in_a_vlan(guest, host):
    guest.start("sh", "-ec", f"""
        {" ".join(guest.modprobe)} 8021q
        ip link add link eth0 name eth0.5 up type vlan id 5; ip addr add 198.18.5.2/24 dev eth0.5
        """).finish()
    ours = Ours(guest, host, "dpdk")
    ours.flags = [*ours.flags, "--addr", "198.18.5.3/24", "--vlan", "5"]
    ours.start("ibv_asyncwatch").wait_for_output("async event FD")
    assert " 1 received" in guest.start("ping", "-c", 1, "-w", 60, "198.18.5.3").finish().stdout
