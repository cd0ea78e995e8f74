"""Runs the microbenchmarks, then stock perftest on each link beside a peer, and prints ratios.

Each figure is the median of interleaved pairs, so that both see the same machine.
"""

import argparse
import json
import statistics
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import stress
from testbed.links import SERVER_IP, Pair, dpdk_pair, shm_pair, udp_pair
from testbed.perftest import perftest
from testbed.sandbox import MissingPrivilege, Sandbox, free_port

SIZE = 64 << 10
MESSAGES = 60_000

Measure = Callable[[Sandbox], float]  # In Gbit/s.


def write_bandwidth(make_pair: Callable[[Sandbox], Pair]) -> Measure:
    def measure(sandbox: Sandbox) -> float:
        return perftest(make_pair(sandbox), "ib_write_bw", "-s", SIZE, "-n", MESSAGES, "-N").value
    return measure


def ucx_tag_bandwidth(sandbox: Sandbox) -> float:
    port = free_port()
    env = {"UCX_TLS": "posix,cma,self"}
    server = sandbox.here.start("ucx_perftest", "-p", port, env=env)
    server.wait_for_listener(port)
    client = sandbox.here.start("ucx_perftest", "127.0.0.1", "-p", port, "-t", "tag_bw",
                                "-s", SIZE, "-n", MESSAGES, "-f", "-v", env=env).finish()
    server.finish()
    messages_per_second = float(client.stdout.splitlines()[-1].split(",")[-1])
    return messages_per_second * SIZE * 8 / 1e9


def tcp_bandwidth(sandbox: Sandbox) -> float:
    pair = udp_pair(sandbox)
    server = pair.server.host.start("iperf3", "--server", "--one-off", "--port", 5201)
    server.wait_for_listener(5201)
    client = pair.client.host.start("iperf3", "--client", SERVER_IP, "--time", 2, "--json").finish()
    server.finish()
    return float(json.loads(client.stdout)["end"]["sum_received"]["bits_per_second"]) / 1e9


@dataclass
class Row:
    link: str
    ours: Measure
    peer_name: str
    peer: Measure
    floor: float


ROWS = [
    Row("shm", write_bandwidth(shm_pair), "ucx_perftest tag_bw, posix,cma", ucx_tag_bandwidth, 0.5),
    Row("udp", write_bandwidth(udp_pair), "iperf3 TCP, veth, MTU 9000", tcp_bandwidth, 0.5),
    Row("dpdk", write_bandwidth(dpdk_pair), "our UDP link", write_bandwidth(udp_pair), 1.0),
]


def run_row(row: Row, build: Path, pairs: int) -> str:
    def once(measure: Measure) -> float:
        with Sandbox(build) as sandbox:
            figure = measure(sandbox)
        return figure

    samples = []
    for number in range(1, pairs + 1):
        samples.append((once(row.ours), once(row.peer)))
        print(f"{row.link} {number}/{pairs}: {samples[-1][0]:.1f} and {samples[-1][1]:.1f} Gbit/s",
              file=sys.stderr)
    ours, peer = (statistics.median(column) for column in zip(*samples))
    ratios = [one / other for one, other in samples]
    ratio = statistics.median(ratios)
    return (f"{row.link:<5} {ours:>7.1f}  {row.peer_name:<31} {peer:>6.1f}  {ratio:>5.2f}"
            f"  {min(ratios):.2f}-{max(ratios):.2f}  {row.floor:>5.1f}"
            f"  {'holds' if ratio >= row.floor else 'MISSED'}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("--build", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--link", choices=[row.link for row in ROWS], help="run one row only")
    parser.add_argument("--pairs", type=int, default=5, choices=range(1, 101), metavar="N",
                        help="interleaved pairs for each row (default 5, at most 100)")
    parser.add_argument("--only", choices=["scale", "stress"],
                        help="run only the cases of scale, or of loss, many senders and idling")
    arguments = parser.parse_args()

    def run_program(name: str) -> None:
        programs = arguments.build / "bin"
        subprocess.run([programs / "verbena", "run", "--", programs / name], check=True)

    runs_all = not arguments.link and not arguments.only
    if runs_all:
        run_program("microbench")
    if runs_all or arguments.only == "scale":
        run_program("scale")
    if runs_all or arguments.only == "stress":
        try:
            stress.report(arguments.build, arguments.pairs)
        except MissingPrivilege as reason:
            print(f"stress skipped: {reason}")
    if arguments.only:
        return

    lines = []
    for row in ROWS:
        if arguments.link in (None, row.link):
            try:
                lines.append(run_row(row, arguments.build, arguments.pairs))
            except MissingPrivilege as reason:
                lines.append(f"{row.link:<5} skipped: {reason}")
    print("\nib_write_bw at 64 KiB, in Gbit/s")
    print(f"link  verbena  {'peer':<31}   peer  ratio  range      floor")
    print("\n".join(lines))


if __name__ == "__main__":
    main()
