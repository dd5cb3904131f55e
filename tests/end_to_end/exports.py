"""Makes each export of a job's trace, reads it strictly, and checks that the timelines agree.

Perfetto's own processor also reads each timeline, if it is installed. In CI it always is, since the tests
with the marker `perfetto` fail without it.
"""

import json
import shutil
from collections import Counter
from decimal import Decimal

import chrome_reader
import kineto_reader
import otf2_reader
import perfetto_processor
import perfetto_reader


def export(job, form, options=""):
    path = job.folder.parent / form
    shutil.rmtree(path, ignore_errors=True)
    return path, job.tool(f"convert trace.h5 --to {form} -o {path} {options}")


def chrome(job, options=""):
    path, _ = export(job, "chrome", options)
    timeline = chrome_reader.read(path.read_bytes())
    if perfetto_processor.is_installed():
        perfetto_processor.check(path, timeline)
    return timeline


def perfetto(job, options=""):
    path, _ = export(job, "perfetto", options)
    timeline = perfetto_reader.read(path.read_bytes())
    if perfetto_processor.is_installed():
        perfetto_processor.check(path, timeline)
    return timeline


def kineto(job, options=""):
    return kineto_reader.read(export(job, "kineto", options)[0])


def summary(job, options=""):
    return chrome_reader.parse(job.tool(f"summary trace.h5 --json {options}").stdout.encode())


def identity(event):
    return event.rank, event.track, event.phase, event.name, event.category, event.start, event.end


def same_value(in_json, native):
    """The native format holds lists and objects as their text."""
    if isinstance(in_json, Decimal) or isinstance(native, float):
        return str(float(in_json)) == str(float(native))
    return in_json == native or in_json == json.loads(native, parse_float=Decimal)


def timelines(job, options=""):
    """Returns the Chrome export, after checking that the others show the same."""
    in_json, native, by_rank = (read(job, options) for read in (chrome, perfetto, kineto))
    slices = [[event for event in timeline.events if event.phase != "C"] for timeline in (in_json, native)]
    for ours, theirs in zip(*slices, strict=True):
        assert identity(ours) == identity(theirs) and ours.args.keys() == theirs.args.keys()
        assert all(same_value(value, theirs.args[key]) for key, value in ours.args.items())
    samples = [
        [
            (e.rank, e.start, float(value))
            for e in timeline.events
            if e.phase == "C"
            for value in e.args.values()
        ]
        for timeline in (in_json, native)
    ]
    assert samples[0] == samples[1]
    arrows = [
        Counter((identity(a), identity(b)) for _, a, b in timeline.arrows) for timeline in (in_json, native)
    ]
    assert arrows[0] == arrows[1]

    def work(timeline):
        return Counter((e.rank, e.name, e.end - e.start) for e in timeline.events if "kernel" in e.category)

    assert work(by_rank) == work(in_json)
    assert len(by_rank.arrows) == sum(name != "message" and a.rank == b.rank for name, a, b in in_json.arrows)
    return in_json


def passes_through_all_commands(job):
    timelines(job)
    job.chakra()
    otf2_reader.read(export(job, "otf2")[0])
    summary(job)
    job.tool("report trace.h5 -o ../report.html")
