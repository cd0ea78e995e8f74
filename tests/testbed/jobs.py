"""Child processes that never outlive their owner, and waits for conditions on them."""

import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from .registry import has_cm_listener

# The timeout of every wait, in seconds. Only a failing test waits this long.
TIMEOUT = 180.0


def wait_until(condition: Callable[[], object], what: str) -> None:
    limit = time.monotonic() + TIMEOUT
    while not condition():
        if time.monotonic() > limit:
            raise TimeoutError(f"gave up waiting until {what}")
        time.sleep(0.005)


def processor_seconds(pid: int) -> float:
    """Returns the CPU time of all the threads of the process."""
    files = Path(f"/proc/{pid}/task").glob("*/schedstat")
    return sum(int(file.read_text().split()[0]) for file in files) / 1e9


class Job:
    def __init__(self, argv: Sequence[str], env: Mapping[str, str], folder: Path) -> None:
        self.argv = argv
        self._stdout = tempfile.NamedTemporaryFile()
        self._stderr = tempfile.NamedTemporaryFile()
        self.process = subprocess.Popen(argv, env=env, cwd=folder, stdin=subprocess.PIPE,
                                        stdout=self._stdout, stderr=self._stderr)

    @property
    def stdout(self) -> str:
        return Path(self._stdout.name).read_text(errors="replace")

    @property
    def stderr(self) -> str:
        return Path(self._stderr.name).read_text(errors="replace")

    def __str__(self) -> str:
        return f"{self.argv} (status {self.process.poll()})\n{self.stdout}{self.stderr}"

    def wait(self) -> int:
        try:
            return self.process.wait(TIMEOUT)
        except subprocess.TimeoutExpired:
            raise TimeoutError(f"still running: {self}") from None

    def finish(self) -> "Job":
        """Waits for the job, which must succeed."""
        if self.wait() != 0 and not self._is_rping_that_raced_its_exit():
            raise RuntimeError(f"failed: {self}")
        return self

    def _is_rping_that_raced_its_exit(self) -> bool:
        """When all is done, rping closes its CM channel without stopping the thread that reads it.
        That thread ends the process with an error if it asks for its next event only afterwards."""
        return (any("rping" in word for word in self.argv)
                and self.stderr.endswith("rdma_get_cm_event: Bad file descriptor\n"))

    def wait_for(self, condition: Callable[[], object], what: str) -> None:
        """Waits for something that the job brings about while it runs."""
        def is_over() -> bool:
            if self.process.poll() is not None:
                raise RuntimeError(f"ended before {what}: {self}")
            return bool(condition())
        wait_until(is_over, what)

    def wait_for_listener(self, port: int) -> None:
        def is_listening() -> bool:
            try:
                tables = [t.read_text() for t in Path(f"/proc/{self.process.pid}/net").glob("tcp*")]
            except OSError:  # The job has just ended, which `wait_for` reports on its next check.
                return False
            rows = (row.split() for table in tables for row in table.splitlines())
            return any(row[1].endswith(f":{port:04X}") and row[3] == "0A" for row in rows)
        self.wait_for(is_listening, f"port {port} listens")

    def wait_for_cm_listener(self) -> None:
        self.wait_for(lambda: has_cm_listener(self.process.pid), "it listens through rdma_cm")

    def wait_for_output(self, text: str, times: int = 1) -> None:
        self.wait_for(lambda: self.stdout.count(text) >= times, f"it prints {text!r}")

    def tell(self, *words: object) -> int:
        """Writes one line to the job. Returns the number of the line that will answer it."""
        assert self.process.stdin
        answer = self.stdout.count("\n") + 1
        self.process.stdin.write(f"{' '.join(map(str, words))}\n".encode())
        self.process.stdin.flush()
        return answer

    def answer(self, line: int) -> list[str]:
        self.wait_for_output("\n", line)
        return self.stdout.splitlines()[line - 1].split()

    def ask(self, *words: object) -> list[str]:
        return self.answer(self.tell(*words))

    def stop(self) -> None:
        """Suspends the job with SIGSTOP, as a debugger would."""
        self.process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.process.pid, os.WSTOPPED)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def close(self) -> None:
        with self.process, self._stdout, self._stderr:
            self.process.kill()
