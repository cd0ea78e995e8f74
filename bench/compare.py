"""Runs stock perftest on each link beside a peer, and prints the ratios. Then it draws curves, and
runs the microbenchmarks and the cases of scale and stress."""

import argparse
import json
import os
import subprocess
from pathlib import Path
from typing import Any

import curves
import kernel
import stress
import table
from testbed.links import PAIRS
from testbed.sandbox import MissingPrivilege

USUAL_PARTS = ["table", "curves", "steps", "scale", "stress"]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("--build", type=Path, required=True, help=argparse.SUPPRESS)
    names = [row.name for row in table.ROWS]
    parser.add_argument("--row", choices=names, type=str.lower, action="append", metavar="NAME",
                        help=f"run only this row: {', '.join(names)}")
    parser.add_argument("--link", choices=list(PAIRS), type=str.lower,
                        help="run only the rows of this link")
    parser.add_argument("--only", choices=[*USUAL_PARTS, "rxe"], type=str.lower,
                        help="run only this part; rxe boots a VM, and runs only when asked for")
    parser.add_argument("--pairs", type=int, default=5, choices=range(1, 101), metavar="N",
                        help="interleaved pairs for each row (default 5, at most 100)")
    parser.add_argument("--baseline", type=lambda path: Path(path).resolve(), metavar="BUILD",
                        help="run each row beside another build of verbena, and not its peer")
    parser.add_argument("--output", type=Path, metavar="FOLDER",
                        help="where results.json and the plots go (default build/results)")
    return parser.parse_args()


def run_table(arguments: argparse.Namespace) -> list[dict[str, Any]]:
    results = []
    for row in table.ROWS:
        if row.name in (arguments.row or [row.name]) and row.name.startswith(arguments.link or ""):
            try:
                results += table.run_row(row, arguments.build, arguments.pairs, arguments.baseline)
            except MissingPrivilege as reason:
                print(f"{row.name} skipped: {reason}")
    table.print_table(results)
    return results


def run_part(part: str, arguments: argparse.Namespace) -> Any:
    """Returns the part's results for the JSON file, or None if the part only prints."""
    build: Path = arguments.build
    if part == "table":
        return run_table(arguments)
    if part == "curves":
        return curves.report(build, arguments.output)
    if part == "rxe":
        return kernel.report(build, arguments.pairs)
    if part == "stress":
        stress.report(build, arguments.pairs)
    else:
        program = build / "bin" / ("microbench" if part == "steps" else part)
        subprocess.run([build / "bin/verbena", "run", "--", program], check=True)
    return None


def main() -> None:
    arguments = parse_arguments()
    arguments.build = arguments.build.resolve()
    arguments.output = arguments.output or arguments.build / "results"
    arguments.output.mkdir(parents=True, exist_ok=True)
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])  # Two cores for every tool.

    only = arguments.only or ("table" if arguments.row or arguments.link or arguments.baseline
                              else None)
    results = {}
    for part in [only] if only else USUAL_PARTS:
        try:
            if (result := run_part(part, arguments)) is not None:
                results[part] = result
        except MissingPrivilege as reason:
            print(f"{part} skipped: {reason}")
    if results:
        (arguments.output / "results.json").write_text(json.dumps(results, indent=1) + "\n")
        print(f"The results are in {arguments.output}")


if __name__ == "__main__":
    main()
