"""Judges generated jobs, and prints how often the verdict is right, by program and by shape of delay."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import scoring

COUNTS = ("planted", "right", "healthy", "false_alarms", "unknown", "lost_ns", "worst_gain_error")
CHECKS = ("verdict", "ranks", "cause", "onset", "gain")
FINDING_KEYS = ("ranks", "cause", "since_step", "link", "gain", "gain_if_removed", "gain_if_balanced")


def run_json(seed: int, command: list) -> dict:
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        sys.exit(f"seed {seed}: {command[0]} ended with status {result.returncode}\n{result.stderr}")
    return json.loads(result.stdout)


def judge(options: argparse.Namespace, seed: int) -> tuple[dict, dict]:
    """Returns the job with its truth, and what the verdict told."""
    with tempfile.TemporaryDirectory() as folder:
        trace = options.keep or Path(folder) / "trace.h5"
        job = run_json(seed, [options.build / "tests/generated-jobs", str(seed), trace])
        return job, run_json(seed, [options.tracegather, "stragglers", trace, "--json"])


def new_row() -> Counter:
    return Counter(dict.fromkeys(COUNTS + tuple(f"wrong_{check}" for check in CHECKS), 0))


def count(row: Counter, job: dict, told: dict, mistakes: dict[str, str]) -> None:
    row["lost_ns"] += scoring.lost_ns(told)
    if told["verdict"] == "unknown":
        row["unknown"] += 1
    if scoring.is_healthy(job):
        row["healthy"] += 1
        if told["verdict"] in ("straggler", "imbalance"):
            row["false_alarms"] += 1
        return
    row["planted"] += 1
    if not mistakes:
        row["right"] += 1
    row.update(f"wrong_{check}" for check in mistakes if check in CHECKS)
    if not mistakes.keys() & {"ranks", "cause"}:
        row["worst_gain_error"] = max(row["worst_gain_error"], abs(scoring.gain_error(job, told) or 0))


def describe_failure(job: dict, told: dict, mistakes: dict[str, str]) -> str:
    truth = {key: value for key, value in job.items() if key not in ("seed", "permutation")}
    answer = {key: told[key] for key in ("verdict", "reason", "gain_of_all") if key in told}
    answer["findings"] = [
        {key: finding[key] for key in FINDING_KEYS if finding.get(key) is not None}
        for finding in told["findings"]
    ]
    why = "; ".join(mistakes.values())
    return f"seed {job['seed']}: {why} | job {json.dumps(truth)} | told {json.dumps(answer)}"


def print_table(title: str, rows: dict[str, Counter], total: Counter) -> None:
    print(
        f"| {title} | Right | False alarms | Unknown | Wrong {', '.join(CHECKS)} | Worst error of the gain |"
    )
    print("|---|---|---|---|---|---|")
    for name, row in [*sorted(rows.items(), key=lambda item: item[0].lower()), ("all", total)]:
        wrong = ", ".join(str(row[f"wrong_{check}"]) for check in CHECKS)
        print(
            f"| {name} | {row['right']} of {row['planted']} | {row['false_alarms']} of {row['healthy']} "
            f"| {row['unknown']} | {wrong} | {100 * row['worst_gain_error']:.1f} points |"
        )


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path(__file__).resolve().parents[2] / "build")
    parser.add_argument("--tracegather", type=Path, help="the command to judge; by default the build's")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=600)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--failures", action="store_true", help="print a line for each wrong seed")
    parser.add_argument(
        "--keep", type=Path, metavar="TRACE", help="judge only the first seed, and keep its trace"
    )
    options = parser.parse_args()
    options.tracegather = options.tracegather or options.build / "bin/tracegather"
    if options.keep:
        options.count = 1
    return options


def main() -> None:
    options = parse_options()
    total, programs, shapes, failures = new_row(), defaultdict(new_row), defaultdict(new_row), []
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        seeds = range(options.first_seed, options.first_seed + options.count)
        for job, told in pool.map(lambda seed: judge(options, seed), seeds):
            mistakes = scoring.mistakes(job, told)
            for row in (total, programs[job["program"]], shapes[job["shape"]]):
                count(row, job, told, mistakes)
            if mistakes and options.failures:
                failures.append(describe_failure(job, told, mistakes))
    if options.json:
        print(json.dumps({"all": total, "programs": programs, "shapes": shapes, "failures": failures}))
        return
    for failure in failures:
        print(failure)
    print_table("Program", programs, total)
    print()
    print_table("Delay", shapes, total)


if __name__ == "__main__":
    main()
