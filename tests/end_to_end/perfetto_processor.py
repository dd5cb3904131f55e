"""Loads an export into Perfetto's own trace processor, the WebAssembly build that its UI runs.

PERFETTO_UI names the folder with the engine_bundle.js and trace_processor.wasm of that UI, version 47.
Without it, the copy that `tools/setup --ci` installs is used.
"""

import functools
import os
import shutil
import subprocess
from pathlib import Path

from harness import BUILD
from perfetto_reader import message_class

UI = Path(os.environ.get("PERFETTO_UI") or BUILD / "perfetto-ui")
WORKER = Path(__file__).with_name("perfetto_worker.js")

# These are the parts of Perfetto's TraceProcessorRpc that load a trace and run a query.
APPEND, FINALIZE, QUERY = 1, 2, 3
Stream = message_class(
    "Stream",
    {
        "Stream": "call:1:*Call",
        "Call": "method:2:int32 fatal_error:5:string data:101:bytes query:103:Query "
        "loaded:201:Result result:203:Result",
        "Query": "sql:1:string",
        "Result": "error:2:string batch:3:*Batch",
        "Batch": "strings:5:string",
    },
)

QUESTIONS = {
    "slices": "select count(*) from slice",
    "duration": "select coalesce(sum(dur), 0) from slice",
    "arrows": "select count(*) from flow",
    "samples": "select count(*) from counter join track on track.id = track_id "
    "where name not glob 'os: *' and name != 'sample weight (ns)'",
    "errors": "select coalesce(group_concat(name), '') from stats "
    "where value and (severity in ('error', 'data_loss') or name glob 'flow_*')",
}


def is_installed():
    return (UI / "engine_bundle.js").exists() and shutil.which("node") is not None


@functools.cache
def worker():
    """Starting takes longer than most loads, so one worker serves them all. A new trace resets its state."""
    # Optimising the WebAssembly would take longer than reading a small trace does.
    command = ["node", "--liftoff-only", WORKER, UI]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def read_reply(stream):
    """A reply is one field of a Stream: a tag, a length as a varint, and that many bytes."""
    head = stream.read(2)
    while head and head[-1] & 0x80 and (more := stream.read(1)):
        head += more
    assert head, "the processor has ended"
    length = sum((byte & 0x7F) << 7 * place for place, byte in enumerate(head[1:]))
    (reply,) = Stream.FromString(head + stream.read(length)).call
    assert not reply.fatal_error, reply.fatal_error
    return reply


def exchange(requests):
    """Each of our requests has one reply. A worker that fails is not used again."""
    process = worker()
    try:
        process.stdin.write(requests.SerializeToString())
        process.stdin.flush()
        return [read_reply(process.stdout) for _ in requests.call]
    except BaseException:
        worker.cache_clear()
        process.kill()
        raise


def load(path, questions=QUESTIONS):
    """Returns the processor's answer to each question, as text."""
    sql = "select " + ", ".join(
        f"cast(({question}) as text) as {name}" for name, question in questions.items()
    )
    requests = Stream()
    requests.call.add(method=APPEND, data=path.read_bytes())
    requests.call.add(method=FINALIZE)
    requests.call.add(method=QUERY).query.sql = sql
    replies = exchange(requests)
    assert [e for reply in replies for e in (reply.loaded.error, reply.result.error) if e] == []
    cells = "".join(batch.strings for reply in replies for batch in reply.result.batch)
    return dict(zip(questions, cells.removesuffix("\0").split("\0"), strict=True))


def check(path, timeline):
    """The processor must find exactly the timeline's slices, arrows and samples, and count no error."""
    found = load(path)
    slices = [event for event in timeline.events if event.phase != "C"]
    samples = sum(len(event.args) for event in timeline.events if event.phase == "C")
    assert found["errors"] == "", found
    counts = [int(found[name]) for name in ("slices", "arrows", "samples")]
    assert counts == [len(slices), len(timeline.arrows), samples], found
    # It reads a duration in JSON as a double, and may cut a nanosecond off.
    lost = sum(event.end - event.start for event in slices) - int(found["duration"])
    assert 0 <= lost <= (0 if timeline.origin is None else len(slices)), lost
