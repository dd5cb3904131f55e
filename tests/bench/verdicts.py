"""Judges generated jobs, and prints how often the verdict is right, beside the rule "who arrives last"."""

import argparse
import json
import os
import subprocess
import tempfile
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

NO_STRAGGLER = 0
BATCH = 30


def judge(build: Path, first: int, count: int) -> list[dict]:
    with tempfile.TemporaryDirectory() as folder:
        command = [build / "tests/generated-jobs", str(first), str(count), f"{folder}/trace.h5"]
        return [json.loads(line) for line in subprocess.check_output(command).splitlines()]


def count(row: Counter, case: dict) -> None:
    rank, cause, _ = case["planted"]
    row["lost_ns"] += abs(case["lost_ns"])
    if rank < 0:
        row["healthy"] += 1
        row["false_alarms"] += case["verdict"] != NO_STRAGGLER
        return
    row["planted"] += 1
    row["last_is_right"] += case["last"] == rank
    if case["found"] and case["found"][0][:2] == [rank, cause]:
        row["right"] += 1
        row["worst_gain_error"] = max(row["worst_gain_error"], abs(case["found"][0][3] - case["true_gain"]))


def print_table(rows: dict[str, Counter]) -> None:
    print(
        "| Job | Rank and cause right | False alarms | Worst "
        "error of the gain | The last to arrive is right |"
    )
    print("|---|---|---|---|---|")
    for shape, row in sorted(rows.items(), key=lambda item: item[0] == "all"):
        print(
            f"| {shape} | {row['right']} of {row['planted']} | {row['false_alarms']} of {row['healthy']} "
            f"| {100 * row['worst_gain_error']:.1f} points | {row['last_is_right']} of {row['planted']} |"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path(__file__).resolve().parents[2] / "build")
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=510)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    end = options.first_seed + options.count
    rows: dict[str, Counter] = defaultdict(lambda: Counter(false_alarms=0))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        firsts = range(options.first_seed, end, BATCH)
        for cases in pool.map(lambda first: judge(options.build, first, min(BATCH, end - first)), firsts):
            for case in cases:
                count(rows[case["shape"]], case)
                count(rows["all"], case)
    if options.json:
        print(json.dumps(rows))
    else:
        print_table(rows)


if __name__ == "__main__":
    main()
