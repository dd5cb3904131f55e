"""Traces unannotated programs with planted faults, and prints how often the verdict says why a rank is late.

A round runs every fault in every language, in about a minute. It needs a quiet machine, with a core for each
rank. Its seed chooses each run's late rank, step length, size of fault and compiler flags.

    tests/isolated build/venv/bin/python tests/bench/causes.py --rounds 8
"""

import argparse
import json
import os
import random
import shutil
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "end_to_end"))

from harness import Job, messages
from planted import FAULTS, FLAGS, SOURCES, Case, Programs, is_on_a_disk, mistakes

CHECKS = ("rank", "mechanism", "function")
TARGET = 0.95


def draw(seed: int, language: str, fault: str, options: argparse.Namespace) -> Case:
    """A case does not depend on which others are chosen, so a miss can be run again alone."""
    chance = random.Random(f"{seed} {language} {fault}")
    step_ms = round(2 * 25 ** chance.random(), 1)
    delay_ms = round(step_ms * 0.3 * 10 ** chance.random(), 1)
    flags = chance.choice(FLAGS) if language != "python" else ""
    rank = chance.randrange(options.ranks)
    return Case(
        language, fault, rank, step_ms, delay_ms, flags, options.refused, options.ranks, options.seconds
    )


def judge(programs: Programs, case: Case, name: str, options: argparse.Namespace) -> dict[str, str]:
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        job = Job(Path(folder))
        try:
            result = programs.run(job, case)
            verdict = job.stragglers()
        except AssertionError as error:
            print(f"{name}: {case} failed: {error}", flush=True)
            return dict.fromkeys(CHECKS, "failed")
        finally:
            job.stop()
        if options.keep:
            shutil.copy(job.trace, options.keep / f"{name}.h5")
            (options.keep / f"{name}.json").write_text(json.dumps(verdict, indent=1))
    if found := mistakes(case, verdict):
        told = "; ".join(f"{check} {mistake}" for check, mistake in found.items())
        setting = f"step {case.step_ms} ms, delay {case.delay_ms} ms, rank {case.rank} {case.flags}"
        print(f"{name} ({setting.strip()}): {told}", *messages(result), sep="\n    ", flush=True)
    return found


def print_table(title: str, rows: dict[str, Counter]) -> None:
    print(f"\n| {title} | Runs | Right rank | Right mechanism | Right function | All right |\n{'|---' * 6}|")
    for name, row in rows.items():
        print("|", " | ".join([name, *(str(row[column]) for column in ("runs", *CHECKS, "all"))]), "|")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--seed", type=int, default=1, help="the first round's seed; the next has the next")
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--faults", nargs="+", choices=FAULTS, default=list(FAULTS))
    parser.add_argument("--languages", nargs="+", choices=SOURCES, default=list(SOURCES))
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=1.5, help="the length of a run's loop")
    parser.add_argument("--refused", action="store_true", help="run as an ordinary user without perf events")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="keep each trace and verdict here")
    parser.add_argument("--folder", type=Path, default=Path("/var/tmp"), help="where jobs run; on a disk")
    options = parser.parse_args()
    if not 2 <= options.ranks <= len(os.sched_getaffinity(0)):
        parser.error("it takes two ranks or more, and a core for each")
    if {"io", "log"} & set(options.faults) and not is_on_a_disk(options.folder):
        parser.error(f"the faults io and log need a disk, and {options.folder} is in memory")
    if not any(set(FAULTS[fault].languages) & set(options.languages) for fault in options.faults):
        parser.error("none of these faults exists in these languages")
    return options


def main() -> int:
    options = parse_options()
    if options.keep:
        options.keep.mkdir(parents=True, exist_ok=True)
    runs = [
        (f"{language}-{fault}-{seed}", draw(seed, language, fault, options))
        for seed in range(options.seed, options.seed + options.rounds)
        for fault in options.faults
        for language in options.languages
        if language in FAULTS[fault].languages
    ]
    by_fault, by_language, planted = defaultdict(Counter), defaultdict(Counter), Counter()
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        programs = Programs(Path(folder))
        for name, case in runs:
            found = judge(programs, case, name, options)
            right = ["runs", *(check for check in CHECKS if check not in found), *([] if found else ["all"])]
            by_fault[case.fault].update(right)
            if case.fault != "none":
                by_language[case.language].update(right)
                planted.update(right)
    print_table("Fault", by_fault)
    print_table("Language, without `none`", by_language | {"all": planted})
    return 0 if all(row["all"] >= TARGET * row["runs"] for row in (planted, by_fault["none"])) else 1


if __name__ == "__main__":
    sys.exit(main())
