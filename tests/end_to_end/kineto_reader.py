"""Reads a Kineto export strictly, and checks what HolisticTraceAnalysis needs of one."""

import gzip
import re

from chrome_reader import Timeline, parse, read_rows

ON_STREAMS = ("kernel", "gpu_memcpy", "gpu_memset")


def read_rank(path):
    data = gzip.decompress(path.read_bytes())
    document = parse(data)
    rank = document["distributedInfo"]["rank"]
    assert path.name == f"rank{rank}.json.gz" and int(re.search(rb'"rank":\s+(\d+)', data)[1]) == rank
    for row in document["traceEvents"]:
        if row.get("cat") in ON_STREAMS:
            assert row["pid"] == row["args"]["device"] and isinstance(row["args"]["stream"], int)
        assert row.get("cat") != "gpu_user_annotation" or "stream" not in row["args"]
        assert not row["name"].startswith("ProfilerStep") or re.fullmatch(r"ProfilerStep#\d+", row["name"])
    return document["baseTimeNanoseconds"], *read_rows(document["traceEvents"], lambda _: rank)


def read(folder):
    """Returns one timeline of all ranks. Its origin is in Unix time."""
    bases, events, arrows = zip(*map(read_rank, sorted(folder.iterdir())), strict=True)
    assert len(set(bases)) == 1
    return Timeline(bases[0], [e for own in events for e in own], [a for own in arrows for a in own])
