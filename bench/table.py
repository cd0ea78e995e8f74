"""The comparison table. Each row gives verbena's result divided by a peer's, as the median over
interleaved pairs of runs."""

import functools
import statistics
import sys
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import ours
import peers
import placement
import programs
from figure import Figure, Measure, take
from testbed.links import MakePair, dpdk_pair, shm_pair, udp_pair, with_default_buffers

LARGE = 64 << 10
udp_1500 = functools.partial(udp_pair, mtu=1500)


@dataclass
class Row:
    name: str  # Starts with the name of the link.
    unit: str
    ours: Measure
    peer_name: str
    peer: Measure
    must: float | None = None
    goal: float | None = None
    is_on_one_core: bool = False

    def reaches(self, ratio: float) -> str:
        if self.must is None or self.goal is None:
            return ""
        is_time = self.unit in ("us", "ns")
        return next((name for name, target in [("goal", self.goal), ("must", self.must)]
                     if (ratio <= target if is_time else ratio >= target)), "neither")

    def on_one_core(self, must: float, goal: float) -> "Row":
        return replace(self, name=f"{self.name}-one-core", must=must, goal=goal,
                       ours=programs.on_one_core(self.ours), peer=programs.on_one_core(self.peer),
                       is_on_one_core=True)


def many_qps(count: int) -> Measure:
    return ours.message_rate(shm_pair, "write", "-s", 64, "-q", count, "-D", 3)


def send_rate(make_pair: MakePair) -> Measure:
    return ours.message_rate(make_pair, "send", "-s", 8, "-n", 5_000_000, "-N")


def requests(link: str, make_pair: MakePair, connections: int, must: float, goal: float) -> Row:
    return Row(f"{link}-requests-{connections}", "k/s",
               programs.request_response(make_pair, "verbs", connections),
               "TCP", programs.request_response(make_pair, "tcp", connections), must, goal)


def beside_blocking_tcp(name: str, must: float, goal: float, *arguments: str) -> Row:
    return Row(name, "us", ours.latency(shm_pair, "send", 8, 50_000, *arguments),
               "sockperf TCP", peers.blocking_tcp_latency(shm_pair, 8), must, goal)


EVENTS = beside_blocking_tcp("shm-event-lat", 1.5, 0.3, "-e")
POLLED = beside_blocking_tcp("shm-polled-lat", 1, 0.5)
DPDK_LATENCY = ours.latency(dpdk_pair, "send", 8, 300_000)

ROWS = [
    requests("shm", shm_pair, 32, 1.2, 3),
    requests("shm", shm_pair, 32, 1.2, 3).on_one_core(1, 2),
    requests("shm", shm_pair, 1, 0.6, 1.2),
    requests("shm", shm_pair, 1, 0.6, 1.2).on_one_core(0.6, 1.2),
    requests("udp", udp_pair, 32, 0.5, 1),
    EVENTS,
    EVENTS.on_one_core(1.5, 0.3),
    POLLED.on_one_core(1, 0.5),
    replace(POLLED, name="shm-crowded-lat", ours=programs.beside_a_busy_process(POLLED.ours),
            peer=programs.beside_a_busy_process(POLLED.peer)).on_one_core(3, 1),
    Row("shm-all-reduce", "us", programs.all_reduce("verbs"),
        "MPI on TCP", programs.all_reduce("tcp"), 1.5, 0.5),
    Row("shm-send-lat", "us", ours.latency(shm_pair, "send", 8, 500_000),
        "UCX tag_lat", peers.ucx_latency(8, 1_000_000), 2, 1),
    *(Row(f"shm-{operation}-bw", "Gbit/s", ours.bandwidth(shm_pair, operation, LARGE, 200_000),
          "UCX tag_bw", peers.ucx_bandwidth(LARGE, 100_000), 1.2, 2)
      for operation in ("write", "read", "send")),
    Row("shm-write-bw-put", "Gbit/s", ours.bandwidth(shm_pair, "write", LARGE, 200_000),
        "UCX put_bw", peers.ucx_bandwidth(LARGE, 100_000, "ucp_put_bw")),
    Row("shm-send-rate", "M/s", send_rate(shm_pair),
        "UCX tag_bw", peers.ucx_message_rate(8, 10_000_000), 0.6, 1.2),
    Row("shm-write-lat", "us", ours.latency(shm_pair, "write", 8, 200_000),
        "sockperf UDP", peers.udp_latency(shm_pair, 8), 1, 0.25),
    Row("udp-write-bw", "Gbit/s", ours.bandwidth(udp_pair, "write", LARGE, 60_000),
        "iperf3 TCP", peers.tcp_bandwidth(udp_pair), 1, 2),
    Row("udp-write-bw-1500", "Gbit/s", ours.bandwidth(udp_1500, "write", LARGE, 50_000),
        "iperf3 TCP", peers.tcp_bandwidth(udp_1500), 0.8, 1.2),
    Row("udp-write-bw-floor", "Gbit/s", ours.bandwidth(udp_pair, "write", LARGE, 60_000),
        "floor", peers.udp_stream_floor(udp_pair, 4096)),
    Row("udp-write-bw-1500-floor", "Gbit/s", ours.bandwidth(udp_1500, "write", LARGE, 50_000),
        "floor", peers.udp_stream_floor(udp_1500, 1024)),
    Row("udp-write-bw-208k", "Gbit/s",
        ours.bandwidth(lambda box: with_default_buffers(udp_1500(box)), "write", LARGE, 50_000),
        "iperf3 TCP", peers.tcp_bandwidth(udp_1500), 0.4, 1),
    Row("udp-send-lat", "us", ours.latency(udp_pair, "send", 8, 100_000),
        "sockperf UDP", peers.udp_latency(udp_pair, 8), 2.2, 1.3),
    Row("udp-send-lat-floor", "us", ours.latency(udp_pair, "send", 8, 100_000),
        "bare ACKs", peers.udp_floor(udp_pair)),
    Row("dpdk-write-bw", "Gbit/s", ours.bandwidth(dpdk_pair, "write", LARGE, 100_000),
        "testpmd", peers.testpmd_bandwidth(4096)),
    *(Row(f"dpdk-{operation}-bw-floor", "Gbit/s",
          ours.bandwidth(dpdk_pair, operation, LARGE, 100_000),
          "floor", peers.port_floor_bandwidth(4096, 1_600_000), 0.7, 0.9)
      for operation in ("write", "read")),
    *(Row(f"dpdk-{direction}-packet", "ns", ours.packet_cost(direction, "verbena"),
          "floor", ours.packet_cost(direction, "floor"), 1.7, 1.2, is_on_one_core=True)
      for direction in ("send", "receive")),
    Row("dpdk-send-rate", "M/s", send_rate(dpdk_pair), "our shm link", send_rate(shm_pair), 0.7, 1),
    Row("dpdk-send-rate-floor", "M/s", send_rate(dpdk_pair),
        "floor", peers.port_floor_rate(8, 10_000_000)),
    Row("dpdk-send-lat-p99", "us", ours.tail_latency(DPDK_LATENCY),
        "its median", DPDK_LATENCY, 3, 1.5),
    Row("dpdk-send-lat", "us", DPDK_LATENCY,
        "our UDP link", ours.latency(udp_pair, "send", 8, 100_000), 0.3, 0.1),
    Row("shm-1024-qps", "M/s", many_qps(1024), "one QP", many_qps(1), 0.6, 0.9),
    Row("shm-two-threads", "M/s", ours.threads(2), "one thread", ours.threads(1), 1.6, 1.9),
    *(Row(f"{link}-two-threads", "Gbit/s", ours.senders(sink, 2),
          "one thread", ours.senders(sink, 1), 1.6, 1.9)
      for link, sink in [("udp", ours.dropping_veth), ("dpdk", ours.null_port)]),
]


def median_of(figures: list[Figure]) -> Figure:
    tails = [figure.p99 for figure in figures if figure.p99 is not None]
    return Figure(statistics.median(figure.value for figure in figures),
                  statistics.median(tails) if tails else None,
                  statistics.median(figure.cores for figure in figures))


Pairs = list[tuple[Figure, Figure]]


def take_pairs(row: Row, build: Path, wanted: int, baseline: Path | None) -> dict[str, Pairs]:
    """Returns pairs of runs, grouped by the placement of the cores. Pairs during which the
    placement changed are returned only if no placement has collected `wanted` pairs."""
    def look() -> str:
        return placement.ONE_CORE if row.is_on_one_core else placement.current(build)

    found: dict[str, Pairs] = {}
    moved: Pairs = []
    for _ in range(4 * wanted):
        before, one, between = look(), take(row.ours, build), look()
        other = take(row.ours, baseline) if baseline else take(row.peer, build)
        place = before if before == between == look() else "moved"
        (moved if place == "moved" else found.setdefault(place, [])).append((one, other))
        print(f"{row.name}, {place}: {one.value:.3g} and {other.value:.3g} {row.unit}",
              file=sys.stderr)
        if any(len(pairs) == wanted for pairs in found.values()):
            return found
    return {**found, "moved": moved} if moved else found


def run_row(row: Row, build: Path, wanted: int, baseline: Path | None) -> list[dict[str, Any]]:
    """Returns one result for each placement. With a `baseline`, the peer is the same benchmark on
    that build of verbena."""
    if baseline:
        row = replace(row, peer_name="baseline", must=None, goal=None)
    results = []
    for place, pairs in take_pairs(row, build, wanted, baseline).items():
        ratios = [one.value / other.value for one, other in pairs]
        ratio = statistics.median(ratios)
        results.append({"name": row.name, "unit": row.unit, "peer_name": row.peer_name,
                        "placement": place,
                        "verbena": asdict(median_of([one for one, _ in pairs])),
                        "peer": asdict(median_of([other for _, other in pairs])),
                        "ratio": ratio, "ratios": ratios, "must": row.must, "goal": row.goal,
                        "reaches": row.reaches(ratio)})
    return results


def print_table(results: list[dict[str, Any]]) -> None:
    def columns(figure: dict[str, Any]) -> str:
        tail = "" if figure["p99"] is None else f"{figure['p99']:.3g}"
        return f"{figure['value']:>7.3g} {tail:>8} {figure['cores']:>5.1f}"

    print(f"\n{'':<24} placement pairs        verbena      p99 cores"
          f"  {'':<12}    peer      p99 cores  ratio  range      must  goal  reaches")
    for row in results:
        print(f"{row['name']:<24} {row['placement']:<9} {len(row['ratios']):>5}"
              f" {row['unit']:<6} {columns(row['verbena'])}"
              f"  {row['peer_name']:<12} {columns(row['peer'])}  {row['ratio']:>5.2f}"
              f"  {min(row['ratios']):.2f}-{max(row['ratios']):.2f}"
              f" {row['must'] or '':>5} {row['goal'] or '':>5}  {row['reaches']}")
