"""Measures the fastest software transport of each kind, in the same units as ours.py."""

import json
import os
import re
from pathlib import Path

from figure import Figure, Measure
from testbed.links import SERVER_IP, MakePair, dpdk_pair
from testbed.sandbox import Sandbox, Word, free_port


def ucx(sandbox: Sandbox, test: str, size: int, count: int, *more: Word) -> list[float]:
    port = free_port()
    env = {"UCX_TLS": "posix,cma,self"}
    server = sandbox.here.start("ucx_perftest", "-p", port, env=env)
    server.wait_for_listener(port)
    client = sandbox.here.start("ucx_perftest", "127.0.0.1", "-p", port, "-t", test, "-s", size,
                                "-n", count, "-w", count // 20, "-f", "-v", *more, env=env).finish()
    server.finish()
    return [float(field) for field in client.stdout.splitlines()[-1].split(",")]


def ucx_bandwidth(size: int, count: int, test: str = "tag_bw") -> Measure:
    return lambda sandbox: Figure(ucx(sandbox, test, size, count)[-1] * size * 8 / 1e9)


def ucx_message_rate(size: int, count: int) -> Measure:
    return lambda sandbox: Figure(ucx(sandbox, "tag_bw", size, count)[-1] / 1e6)


def ucx_latency(size: int, count: int) -> Measure:
    """ucx_perftest reports only one percentile per run, so this runs it twice."""
    return lambda sandbox: Figure(
        *(ucx(sandbox, "tag_lat", size, count, "-R", rank)[1] for rank in (50, 99)))


def tcp_bandwidth(make_pair: MakePair, size: int | None = None) -> Measure:
    """`size` is the length of each write to the socket."""
    def measure(sandbox: Sandbox) -> Figure:
        pair = make_pair(sandbox)
        server = pair.server.host.start("iperf3", "--server", "--one-off", "--port", 5201)
        server.wait_for_listener(5201)
        client = pair.client.host.start("iperf3", "--client", SERVER_IP, "--time", 1, "--json",
                                        *(["--length", str(size)] if size else [])).finish()
        server.finish()
        return Figure(json.loads(client.stdout)["end"]["sum_received"]["bits_per_second"] / 1e9)
    return measure


def udp_latency(make_pair: MakePair, size: int) -> Measure:
    return sockperf(make_pair, size, "udp", "--nonblocked")


def udp_floor(make_pair: MakePair) -> Measure:
    return lambda sandbox: Figure(float(make_pair(sandbox).run("bin/udp_floor", "{port}")))


def udp_stream_floor(make_pair: MakePair, path_mtu: int) -> Measure:
    """Measures Gbit/s."""
    return lambda sandbox: Figure(
        float(make_pair(sandbox).run("bin/udp_stream_floor", "{port}", path_mtu)))


def port_floor_rate(size: int, count: int) -> Measure:
    """Measures millions of frames a second on memif."""
    return lambda sandbox: Figure(
        float(dpdk_pair(sandbox).run("bin/port_floor", "{port}", size, count)))


def port_floor_bandwidth(size: int, count: int) -> Measure:
    return lambda sandbox: Figure(port_floor_rate(size, count)(sandbox).value * size * 8 / 1e3)


def blocking_tcp_latency(make_pair: MakePair, size: int) -> Measure:
    return sockperf(make_pair, size, "tcp", "--tcp")


def sockperf(make_pair: MakePair, size: int, protocol: str, option: str) -> Measure:
    def measure(sandbox: Sandbox) -> Figure:
        pair, port = make_pair(sandbox), free_port()
        common: list[Word] = ["-i", pair.server_ip, "-p", port, option]
        server = pair.server.host.start("sockperf", "sr", *common)
        sockets = Path(f"/proc/{server.process.pid}/net/{protocol}")
        server.wait_for(lambda: f":{port:04X} " in sockets.read_text(), "sockperf listens")
        least_size = 14
        output = pair.client.host.start("sockperf", "pp", *common, "-t", 1,
                                        "-m", max(size, least_size)).finish().stdout
        percentiles = dict(re.findall(r"percentile (\d+)\.000 = +([\d.]+)", output))
        return Figure(float(percentiles["50"]), float(percentiles["99"]))
    return measure


def testpmd_bandwidth(payload: int) -> Measure:
    """Sends frames of the size that verbena uses for this payload, and counts only the payload."""
    def measure(sandbox: Sandbox) -> Figure:
        socket = sandbox.folder / "memif.sock"
        frame = 14 + 20 + 8 + 12 + payload + 4  # Ethernet, IP, UDP, BTH and ICRC.
        jobs = []
        for role, mode, core in zip(["server", "client"], ["rxonly", "txonly"],
                                    sorted(os.sched_getaffinity(0)) * 2):
            jobs.append(sandbox.here.start(
                "dpdk-testpmd", "--no-huge", "-m", 128, "--no-pci", f"--file-prefix={role}",
                f"--lcores=(0,1)@{core}",
                f"--vdev=net_memif,role={role},socket={socket},socket-abstract=no,bsize=4352",
                "--", f"--forward-mode={mode}", "--mbuf-size=4480", f"--txpkts={frame}",
                "--total-num-mbufs=4096", "--stats-period=1"))
            jobs[-1].wait_for_output("Rx-pps")
        # testpmd falls back to 64-byte frames if it rejects the size.
        if f"packet len={frame} " not in jobs[-1].stdout:
            raise RuntimeError(f"testpmd does not send frames of {frame} bytes: {jobs[-1]}")

        def rates() -> list[int]:
            return [int(rate) for rate in re.findall(r"Rx-pps: +([1-9]\d*) ", jobs[0].stdout)]
        jobs[0].wait_for(lambda: len(rates()) >= 2, "a whole second has been measured")
        return Figure(rates()[1] * payload * 8 / 1e9)
    return measure
