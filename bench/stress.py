"""How the UDP link's bandwidth holds up under loss and many senders, and what idling costs."""

import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

from testbed.jobs import processor_seconds
from testbed.links import PAIRS, udp_pair
from testbed.perftest import perftest
from testbed.puppet import Puppet
from testbed.sandbox import Sandbox

SECONDS = 2


def bandwidth_with(sandbox: Sandbox, *flags: str) -> float:
    pair = udp_pair(sandbox)
    pair.client = pair.client.with_flags(*flags)
    return perftest(pair, "ib_write_bw", "-s", 64 << 10, "-n", 30_000, "-N").value


def shares_of(sandbox: Sandbox, senders: int) -> list[float]:
    """Returns each sender's bandwidth in Gbit/s. The senders are processes that all poll, and all
    WRITE to one receiver."""
    pair = udp_pair(sandbox)
    receiver = Puppet(pair.server)
    puppets = [Puppet(pair.client) for _ in range(senders)]
    qps = [puppet.connect(receiver, timeout=14)[0] for puppet in puppets]
    start = time.monotonic()
    for puppet, qp in zip(puppets, qps):
        puppet.start_writing(qp, seconds=SECONDS)
    time.sleep(SECONDS)
    outcomes = [puppet.outcome() for puppet in puppets]
    elapsed = time.monotonic() - start
    if any(outcome.status for outcome in outcomes):
        raise RuntimeError(f"a sender has failed: {outcomes}")
    return [outcome.successes * (64 << 10) * 8 / elapsed / 1e9 for outcome in outcomes]


def idle_share(sandbox: Sandbox, link: str) -> float:
    pair = PAIRS[link](sandbox)
    server, client = Puppet(pair.server), Puppet(pair.client)
    for _ in range(16):
        if client.write(client.connect(server)[0]) != 0:
            raise RuntimeError(f"a WRITE on {link} has failed")
    time.sleep(1)
    before = processor_seconds(server.pid)
    time.sleep(SECONDS)
    return (processor_seconds(server.pid) - before) / SECONDS


def report(build: Path, pairs: int) -> None:
    def row(name: str, ours: Callable[[Sandbox], float], base: Callable[[Sandbox], float]) -> None:
        samples = []
        for number in range(1, pairs + 1):
            with Sandbox(build) as sandbox:
                samples.append((ours(sandbox), base(sandbox)))
            print(f"{name} {number}/{pairs}", file=sys.stderr)
        ratios = [one / other for one, other in samples]
        one, other = (statistics.median(column) for column in zip(*samples))
        print(f"{name}: {one:.1f} against {other:.1f} Gbit/s, ratio {statistics.median(ratios):.2f}"
              f" ({min(ratios):.2f}-{max(ratios):.2f})")

    least_shares = []

    def total_of_many(sandbox: Sandbox) -> float:
        shares = shares_of(sandbox, 16)
        least_shares.append(min(shares) / statistics.mean(shares))
        return sum(shares)

    row("1% loss against none", lambda box: bandwidth_with(box, "--fault", "loss=1%"),
        bandwidth_with)
    row("16 senders against one", total_of_many, lambda box: sum(shares_of(box, 1)))
    print(f"the slowest of them had {min(least_shares):.2f} of an even share")
    for link in PAIRS:
        with Sandbox(build) as sandbox:
            print(f"idle on {link}: {idle_share(sandbox, link):.3%} of a core")
