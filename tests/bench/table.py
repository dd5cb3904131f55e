"""Runs the benchmarks, or those named, and prints one Markdown table. Fails if a target is missed."""

import argparse
import importlib
import math
import sys
import tempfile
import traceback
from pathlib import Path

from bench import Row, Skipped

NAMES = sorted(path.stem.removeprefix("measure_") for path in Path(__file__).parent.glob("measure_*.py"))


def figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def quotient(numerator: float, denominator: float) -> float:
    return numerator / denominator if denominator > 0 else math.inf


def judge(row: Row) -> tuple[str, str, str]:
    """The ratio, the target and whether it is met."""
    if row.times_less is not None:
        ratio = quotient(row.theirs, row.ours)
        met = row.theirs > 0 and ratio >= row.times_less
        return f"{figure(ratio)} times less", f"{row.times_less:.3g} times less", "yes" if met else "NO"
    ratio = quotient(row.ours, row.theirs)
    if row.at_most is None:
        return figure(ratio), "", ""
    return figure(ratio), f"at most {row.at_most:.3g}", "yes" if ratio <= row.at_most else "NO"


def print_line(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def print_rows(name: str) -> bool:
    all_met = True
    with tempfile.TemporaryDirectory(prefix="tracegather-bench-") as folder:
        for row in importlib.import_module(f"measure_{name}").measure(Path(folder)):
            if isinstance(row, Skipped):
                print_line(row.what, "", "", "", "", f"skipped: {row.why}")
                continue
            ratio, target, met = judge(row)
            beside = f"{row.beside}: {figure(row.theirs)} {row.unit}"
            print_line(row.what, f"{figure(row.ours)} {row.unit}", beside, ratio, target, met)
            all_met &= met != "NO"
    return all_met


def main() -> int:
    parser = argparse.ArgumentParser(prog="tests/bench/run", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(NAMES))
    names = parser.parse_args().names or NAMES
    if unknown := [name for name in names if name not in NAMES]:
        parser.error(f"no benchmark is named {unknown[0]}; there are {', '.join(NAMES)}")
    print("| What | Ours | Beside | Ratio | Target | Met |\n|---|---|---|---|---|---|", flush=True)
    all_met = True
    for name in names:
        try:
            all_met &= print_rows(name)
        except Exception:
            traceback.print_exc()
            print_line(name, "", "", "", "", "FAILED")
            all_met = False
    return 0 if all_met else 1


if __name__ == "__main__":
    sys.exit(main())
