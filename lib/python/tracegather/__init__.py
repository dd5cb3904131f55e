"""Traces a distributed Python job into one aligned trace, and reads it back.

with tracegather.profile("trace.h5", schedule=tracegather.schedule(wait=1, active=2)) as profiler:
    for batch in loader:
        with tracegather.annotate("forward"):
            ...
        profiler.step()
"""

from ._alerts import on_alert
from ._annotations import annotate, counter, end_range, mark, start_range, timer
from ._columns import Place
from ._library import RELEASE as __version__
from ._options import Schedule, schedule
from ._profiler import Profiler, flush, profile, profile_function, step
from ._reading import Report, Trace, TraceError, open

__all__ = [
    "Place",
    "Profiler",
    "Report",
    "Schedule",
    "Trace",
    "TraceError",
    "__version__",
    "annotate",
    "counter",
    "end_range",
    "flush",
    "mark",
    "on_alert",
    "open",
    "profile",
    "profile_function",
    "schedule",
    "start_range",
    "step",
    "timer",
]
