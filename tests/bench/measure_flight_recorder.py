"""`hang` on Flight Recorder dumps, at ten times the entries and at ten times the ranks.

Each dump of the default group lists all ranks, so the files of a larger job are larger too. The peak memory
cannot read lower than that of the Python process which starts the command.
"""

import multiprocessing
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

from bench import Cost, Row, cost
from flight_dumps import as_json, as_pickle, late_rank, write
from harness import TRACEGATHER

RUNS = 3
Encoder = Callable[[dict[str, object]], bytes]


def make_dumps(folder: Path, ranks: int, entries: int, encode: Encoder) -> None:
    write(folder, late_rank(ranks, late=1, done=entries), encode=encode)


def diagnose(folder: Path, ranks: int, entries: int, encode: Encoder) -> Cost:
    # A child inherits its parent's peak memory, so another process makes the dumps.
    maker = multiprocessing.Process(target=make_dumps, args=(folder, ranks, entries, encode))
    maker.start()
    maker.join()
    best = min((cost([TRACEGATHER, "hang", folder]) for _ in range(RUNS)), key=lambda run: run.cpu_s)
    if "never came: rank 1\n" not in best.output:
        raise RuntimeError(f"the late rank was not found:\n{best.output}")
    shutil.rmtree(folder)
    return best


def measure(folder: Path) -> Iterator[Row]:
    dumps = folder / "dumps"
    for name, encode in (("pickles", as_pickle), ("JSON dumps", as_json)):
        small, large = (diagnose(dumps, 2, entries, encode) for entries in (20_000, 200_000))
        what = f"`hang` on 2 {name} of 200,000 entries"
        yield Row(f"{what}, CPU", large.cpu_s, "s", "20,000 entries", small.cpu_s, at_most=12)
        yield Row(f"{what}, memory", large.peak_mb, "MB", "20,000 entries", small.peak_mb, at_most=1.2)
    small, large = (diagnose(dumps, ranks, 100, as_pickle) for ranks in (400, 4000))
    what = "`hang` on 4,000 pickles of 100 entries"
    yield Row(f"{what}, CPU", large.cpu_s, "s", "400 ranks", small.cpu_s, at_most=15)
    yield Row(f"{what}, memory", large.peak_mb, "MB", "400 ranks", small.peak_mb, at_most=10)
