"""Reads real interpreters from outside, and compares their frames with what they say of themselves."""

import itertools
import json
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import pytest
import pythons
from harness import BUILD, PROGRAMS, ROOT, Job, wait_until

POSES = ROOT / "tests/programs/poses.py"
SANITIZED = BUILD / "sanitized/tests/python-stacks"
OWN, LIBRARY, MPI, _, INTERPRETER, TRACER = range(6)
MAX_SPOTS = 256

Lines = list[list[str | int]]


class Frame(NamedTuple):
    function: str
    file: str
    line: int
    module: str
    owner: int


def tell(process: "subprocess.Popen[str]", line: str) -> None:
    assert process.stdin
    print(line, file=process.stdin, flush=True)


def hear(process: "subprocess.Popen[str]") -> str:
    assert process.stdout
    line = process.stdout.readline()
    assert line, process.communicate()
    return line.rstrip("\n")


class Reader:
    def __init__(self, job: Job, process: int) -> None:
        self.driver = job.start(
            [SANITIZED if SANITIZED.exists() else PROGRAMS / "python-stacks", process], takes_input=True
        )
        self.is_open = hear(self.driver) == "open"

    def stacks(self, thread: int, request: str = "0") -> list[list[Frame]]:
        tell(self.driver, f"{thread} {request}")
        rows = [
            [text.split("|") for text in line.split("\t")[:-1]]
            for line in iter(lambda: hear(self.driver), "")
        ]
        return [[Frame(a, b, int(c), d, int(e)) for a, b, c, d, e in row] for row in rows]


class Poser:
    def __init__(self, job: Job, python: Path | str | None) -> None:
        self.job, self.process = job, job.start([python, "-S", POSES], takes_input=True)
        self.readers: dict[int, Reader] = {}

    def take(self, pose: str | None = None) -> Lines:
        """Waits for the next pose, and returns the frames that Python reports."""
        if pose:
            tell(self.process, pose)
        self.pid, self.thread, frames = json.loads(hear(self.process))
        if self.pid not in self.readers:
            self.readers[self.pid] = Reader(self.job, self.pid)
        if pose != "busy":
            waits_in = Path(f"/proc/{self.pid}/task/{self.thread}/status")
            # A thread that waits for a signal does not block it meanwhile.
            wait_until(lambda: "SigBlk:\t0000000000000000" in waits_in.read_text(), "the pose")
        return list(frames)

    def stacks(self, request: str = "0") -> list[list[Frame]]:
        return self.readers[self.pid].stacks(self.thread, request)

    def release(self) -> None:
        os.kill(self.pid, signal.SIGUSR1)


def python_frames(stack: list[Frame]) -> Lines:
    return [[frame.function, frame.file, frame.line] for frame in stack if not frame.module]


@pytest.fixture(params=[pytest.param(version, marks=pytest.mark.pythons) for version in pythons.VERSIONS])
def poser(job: Job, request: pytest.FixtureRequest) -> Iterator[Poser]:
    yield Poser(job, pythons.find(request.param))


def test_frames_are_those_that_python_reports(poser: Poser) -> None:
    for pose in ("hold", "Shard", "coroutine", "far_lines", "thread", "forked", "deep"):
        expected = poser.take(pose)
        (whole,), (alone,) = poser.stacks(), poser.stacks("1")
        assert python_frames(alone) == expected[-MAX_SPOTS:], pose
        native = [frame for frame in whole if frame.module]
        assert python_frames(whole) == expected[len(native) - MAX_SPOTS :], pose
        assert whole[-len(native) :] == native and {Path(f.module).name for f in native} == {"libc.so.6"}, (
            pose
        )
        for frame in alone:
            assert frame.owner == (OWN if frame.file in (str(POSES), "/données/😀.py") else LIBRARY), frame
        poser.release()

    for number in range(20):
        expected = poser.take(None if number else "short_lived")
        assert [python_frames(stack) for stack in poser.stacks("2")] == [expected] * 2
        poser.release()


def test_native_frames_keep_their_places_unless_the_thread_has_left_them(poser: Poser) -> None:
    poser.take("through_libc")
    (stack,) = poser.stacks()
    known = [frame.function for frame in stack if not frame.module or frame.function == "lsearch"]
    assert known == ["<module>", "through_libc", "lsearch", "hold"] and stack[-1].module.endswith("libc.so.6")
    assert INTERPRETER not in {frame.owner for frame in stack}
    poser.release()

    expected = poser.take("hold")
    (stack,) = poser.stacks("0 old")
    assert python_frames(stack) == expected and len(stack) == len(expected)


def test_a_running_thread_gives_only_stacks_that_it_has(poser: Poser) -> None:
    poser.take("busy")
    inner = {(), ("numbers",), ("numbers", "leaf"), ("key",), ("key", "leaf")}
    wait_until(
        lambda: any(stack[-1:] and stack[-1].function == "leaf" for stack in poser.stacks("20")), "the loop"
    )
    # A thread that has lost its core shows one moment to hundreds of reads, so equal neighbours count once.
    reads = (stack for _ in itertools.count() for stack in poser.stacks("20"))
    moments = itertools.islice(itertools.groupby(reads), 2000)
    paths = [tuple(frame.function for frame in stack) for stack, _ in moments if stack]
    assert len(paths) > 1800 and {path[:2] for path in paths} == {("<module>", "busy")}
    # A frame's memory may pass to another call between two reads.
    assert sum(path[2:] in inner for path in paths) > 0.97 * len(paths)


def test_whose_code_a_file_holds(job: Job) -> None:
    owners = {
        "/home/a/tracegather/train.py": OWN,
        "/home/a/lib/python/model.py": OWN,
        "random.py": OWN,
        "<string>": OWN,
        "<frozen runpy>": LIBRARY,
        "/usr/lib64/python3.12/json/decoder.py": LIBRARY,
        "/usr/lib/python3/dist-packages/yaml/reader.py": LIBRARY,
        "/v/site-packages/mpi4py/run.py": LIBRARY,
        "/v/site-packages/mpi4py/util/pkl5.py": MPI,
        "/v/site-packages/tracegather/_profiler.py": TRACER,
        "/opt/tg/lib/python/tracegather/_gloo.py": TRACER,
    }
    text = f"""
call = lambda: print(flush=True) or input()
for file in {list(owners)}:
    call = eval(compile("lambda: inner()", file, "eval"), {{"inner": call}})
call()"""
    process = job.start([sys.executable, "-S", "-c", text], takes_input=True)
    hear(process)
    (stack,) = Reader(job, process.pid).stacks(process.pid)
    assert {frame.file: frame.owner for frame in stack if not frame.module} == owners


SPOILER = """
import ctypes
runtime = ctypes.addressof(ctypes.c_char.in_dll(ctypes.pythonapi, "_PyRuntime"))
ctypes.memset(runtime + {offset}, {byte}, 1)
print(flush=True)
input()
"""


@pytest.mark.pythons
@pytest.mark.parametrize(
    ("offset", "byte", "is_read"), [(16, 0, True), (16, 1, False), (0, 0, False), (10, 15, False)]
)
def test_a_table_of_offsets_that_is_free_threaded_or_foreign_is_refused(
    job: Job, offset: int, byte: int, is_read: bool
) -> None:
    process = job.start(
        [pythons.find("3.13"), "-S", "-c", SPOILER.format(offset=offset, byte=byte)], takes_input=True
    )
    hear(process)
    assert Reader(job, process.pid).is_open == is_read


def test_a_program_without_python_is_refused(job: Job) -> None:
    process = job.start(["cat"], takes_input=True)
    tell(process, "started")
    hear(process)
    assert not Reader(job, process.pid).is_open


def test_an_interpreter_that_has_not_started_yet_is_read_later(job: Job) -> None:
    (job.folder / "hold.c").write_text(
        "#include <unistd.h>\n__attribute__((constructor)) static void hold(void)"
        '{ char c; write(1, "\\n", 1); read(0, &c, 1); }'
    )
    job.execute(["cc", "-w", "-shared", "-fPIC", "-o", "hold.so", "hold.c"])
    text = "print(flush=True); input()"
    process = job.start(
        [sys.executable, "-S", "-c", text], takes_input=True, LD_PRELOAD=job.folder / "hold.so"
    )
    hear(process)
    reader = Reader(job, process.pid)
    assert reader.stacks(process.pid, "1") == [[]]
    tell(process, "")
    hear(process)
    assert python_frames(reader.stacks(process.pid, "1")[0]) == [["<module>", "<string>", 1]]
