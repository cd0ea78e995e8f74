"""Runs tests/programs/puppet.cpp."""

from collections.abc import Callable
from dataclasses import dataclass

from .jobs import Job
from .links import Side

FOR_EVER = 10**9
PATIENT = 18  # A value for the QP's `timeout` attribute, which means about 1 s.
RETRY_EXCEEDED = 12


@dataclass
class Outcome:
    status: int
    successes: int
    silence: float  # Seconds from the last success to the end.


class Puppet:
    def __init__(self, side: Side, launch: Callable[..., Job] | None = None,
                 is_constrained: bool = False) -> None:
        words = ["constrained"] if is_constrained else []
        self.job = (launch or side.start)("bin/puppet", *words)
        self.pid = self.job.process.pid
        self._awaited = 0

    def ask(self, *words: object) -> list[str]:
        self.job.wait_for_output("ready\n")
        return self.job.ask(*words)

    def connect(self, other: "Puppet", timeout: int = PATIENT,
                retries: int = 7) -> tuple[str, str]:
        """Creates a QP in each process, connects the two, and returns their IDs for commands."""
        (ours, our_address), (theirs, their_address) = self.ask("open"), other.ask("open")
        assert self.ask("connect", ours, their_address, timeout, retries) == ["done"], self.job
        assert other.ask("connect", theirs, our_address, timeout, retries) == ["done"], other.job
        return ours, theirs

    def start_writing(self, *qps: str, count: int = FOR_EVER, seconds: float = 3600) -> None:
        self._awaited = self.job.tell("write", count, int(seconds * 1000), *qps)

    def outcome(self) -> Outcome:
        status, successes, milliseconds = map(int, self.job.answer(self._awaited))
        return Outcome(status, successes, milliseconds / 1000)

    def write(self, qp: str, count: int = 1) -> int:
        """Makes `count` WRITEs, and returns their completion status."""
        self.start_writing(qp, count=count)
        return self.outcome().status

    def finish(self) -> None:
        assert self.job.process.stdin
        self.job.process.stdin.close()
        self.job.finish()
