"""Takes and names the native stacks of real programs, as several compilers build them."""

import os
import re
import shutil
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import pytest
from harness import PROGRAMS, ROOT, as_an_ordinary_user, wait_until
from needs import not_applicable

SOURCES = ROOT / "tests/programs/stacks"
OWN, LIBRARY, OPENMP = 0, 1, 3


class Frame(NamedTuple):
    function: str
    file: str
    line: int
    module: str
    offset: int
    build_id: str
    owner: int


class Watched:
    """A program, and tests/programs/print_stacks.c beside it."""

    def __init__(self, job, command, watcher=()):
        self.program = job.start(command, takes_input=True)
        self.watcher = job.start([*watcher, PROGRAMS / "print-stacks", self.program.pid], takes_input=True)

    def stack(self, how="blocked"):
        print(how, file=self.watcher.stdin, flush=True)
        frames = []
        while line := self.watcher.stdout.readline().rstrip("\n"):
            function, file, number, module, offset, build_id, owner = line.split("\t")
            frames.append(Frame(function, file, int(number), module, int(offset), build_id, int(owner)))
        assert self.watcher.poll() is None
        return frames

    def stack_in(self, function, how="blocked"):
        """Waits for a stack with a function whose name ends so."""

        def attempt():
            stack = self.stack(how)
            return any(frame.function.endswith(function) for frame in stack) and stack

        return wait_until(attempt, function, 20)


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stacks")

    def build(job, command, source="stands.c"):
        program = folder / re.sub(r"\W", "", command + source)
        if not shutil.which(command.split()[0]):
            pytest.skip(f"there is no {command.split()[0]}")
        if not program.exists():
            job.execute([*command.split(), "-pthread", "-o", program, SOURCES / source, "-ldl"])
        return program

    return build


def marked(source, *marks):
    """Returns the function, the file and the line of each of these comments in the source."""
    lines = (SOURCES / source).read_text().splitlines()
    numbers = {
        found[1]: i
        for i, line in enumerate(lines, 1)
        if (found := re.search(r"[*!/] ([\w ]+?)( \*/)?$", line))
    }
    return [(mark.split()[0], str(SOURCES / source), numbers[mark.split("::")[-1]]) for mark in marks]


def own(stack):
    return [frame[:3] for frame in stack if frame.owner == OWN]


def expected(way):
    return marked("stands.c", *(["nap"] if way == "sleeps" else []), way, f"choose {way}", "main")


def symbols_of(job, program):
    rows = [line.split() for line in job.execute(["nm", "--defined-only", program]).stdout.splitlines()]
    return {name: int(address, 16) for address, _, name in rows}


BUILDS = [
    "gcc -g -O0",
    "gcc -g -O2 -no-pie",
    "gcc -gdwarf-4 -gz -O2 -fno-omit-frame-pointer",
    "clang -g -O0",
    "clang -g -O2",
]


@pytest.mark.parametrize("command", BUILDS)
def test_blocked_threads_reach_main(job, build, command):
    ways = {"sleeps": "usleep", "locks": "pthread_mutex_lock", "grows": "pause", "handles": "pause"}
    watched = {way: Watched(job, [build(job, command), way]) for way in ways}
    for way, function in ways.items():
        stack = watched[way].stack_in(function)
        assert own(stack) == expected(way)
        assert (stack[-1].function, stack[-1].owner) == ("_start", LIBRARY)


def test_a_thread_that_waits_for_the_disk(job, build):
    if job.execute(["stat", "-f", "-c", "%T", "."]).stdout.strip() == "tmpfs":
        pytest.skip(not_applicable("fsync does not block on tmpfs"))
    assert own(Watched(job, [build(job, BUILDS[0]), "syncs"]).stack_in("fsync")) == expected("syncs")


@pytest.mark.parametrize("command", ["gfortran -g -O0", "gfortran -g -O2", "gfortran -g -O0 -fstack-arrays"])
def test_fortran(job, build, command):
    stack = Watched(job, [build(job, command, "stands.f90")]).stack_in("nanosleep")
    assert own(stack)[:4] == marked("stands.f90", "inner", "grid::relax", "solve", "heat")


@pytest.mark.parametrize("command", ["g++ -g -O0 -fopenmp", "g++ -g -O2 -fopenmp"])
def test_an_openmp_region_has_the_name_of_its_cpp_function(job, build, command):
    stack = Watched(job, [build(job, command, "stands.cpp")]).stack_in("pause")
    compute = "physics::Pair<2>::compute"
    frames = [(frame.function.split("<...>")[0], frame.owner) for frame in stack]
    assert frames[2:7] == [
        ("std::for_each", LIBRARY),
        (compute, OWN),
        ("GOMP_parallel", OPENMP),
        (compute, OWN),
        ("main", OWN),
    ]
    assert stack[1].function.endswith("operator()")
    assert stack[1][1:3] == marked("stands.cpp", "lambda")[0][1:]


def test_a_region_of_clang_is_named_by_its_debug_information(job, build):
    stack = Watched(job, [build(job, "clang++ -g -O0 -fopenmp", "stands.cpp")]).stack_in("pause")
    assert [frame[0] for frame in own(stack)][1:] == 3 * ["physics::Pair<2>::compute"] + ["main"]


def test_a_running_thread_is_unwound_through_the_plt_and_the_vdso(job, build):
    watched = Watched(job, [build(job, BUILDS[1]), "reads_clock"])
    watched.stack_in("reads_clock", "running")
    stacks = [watched.stack("running") for _ in range(500)]
    assert {tuple(frame[0] for frame in own(stack)) for stack in stacks} == {
        ("reads_clock", "choose", "main")
    }
    in_vdso = [stack for stack in stacks if stack[0].module == "[vdso]"]
    assert {(stack[0].owner, stack[1].function, *own(stack)) for stack in in_vdso} <= {
        (LIBRARY, name, *expected("reads_clock")) for name in ("clock_gettime", "")
    }
    assert "clock_gettime" in {
        frame.function for stack in in_vdso for frame in stack if frame.module == "[vdso]"
    }


def test_generated_code_has_no_invented_caller(job, build):
    watched = Watched(job, [build(job, BUILDS[0]), "generates"])
    wait_until(
        lambda: watched.stack("running") == [("", "", 0, "[generated code]", 0, "", LIBRARY)], "the code"
    )


def test_stripped_code_has_its_functions_starts_and_its_build_id(job, build):
    program, stripped = build(job, BUILDS[1]), job.folder / "stripped"
    job.execute(["strip", "-o", stripped, program])
    stack = Watched(job, [stripped, "locks"]).stack_in("pthread_mutex_lock")
    starts = symbols_of(job, program)
    build_id = re.search(r"Build ID: (\w+)", job.execute(["readelf", "-n", program]).stdout)[1]
    assert [frame for frame in stack if frame.owner == OWN] == [
        ("", "", 0, str(stripped), starts[name], build_id, OWN) for name in ("locks", "choose", "main")
    ]


@pytest.mark.parametrize("debug_build, is_used", [(BUILDS[0], True), (BUILDS[1], False)])
def test_a_separate_debug_file_counts_only_for_its_own_build(job, build, debug_build, is_used):
    job.execute(["objcopy", "--only-keep-debug", build(job, debug_build), "stands.debug"])
    job.execute(
        ["objcopy", "--strip-all", "--add-gnu-debuglink=stands.debug", build(job, BUILDS[0]), "stands"]
    )
    stack = Watched(job, ["./stands", "locks"]).stack_in("pthread_mutex_lock")
    assert own(stack) == (expected("locks") if is_used else 3 * [("", "", 0)])


def plugins(job, build, *names):
    built = [build(job, f"gcc -g -O2 -shared -fPIC -DNAME={name}", "plugin.c") for name in names]
    return [shutil.copy(library, job.folder) for library in built]


def test_a_library_that_takes_the_place_of_a_closed_one(job, build):
    watched = Watched(job, [build(job, BUILDS[0]), "loads", *plugins(job, build, "first", "other")])
    for name in ("first", "other"):
        assert [frame[0] for frame in own(watched.stack_in(name))] == [
            name,
            "enter",
            "loads",
            "choose",
            "main",
        ]
        print(file=watched.program.stdin, flush=True)


def test_files_that_were_replaced_while_the_program_ran(job, build):
    program = shutil.copy(build(job, BUILDS[0]), job.folder)
    library, newer = plugins(job, build, "first", "other")
    user = as_an_ordinary_user()
    watched = Watched(job, [*user, program, "loads", library], user)
    wait_until(lambda: library in Path(f"/proc/{watched.program.pid}/maps").read_text(), "the library")
    os.replace(newer, library)
    os.remove(program)
    stack = watched.stack_in("read")
    assert own(stack) == 2 * [("", "", 0)] + expected("loads")


def test_a_stack_is_named_after_its_process_has_ended(job, build):
    program = shutil.copy(build(job, BUILDS[0]), job.folder)
    watched = Watched(job, [program, "sleeps"])
    stack = watched.stack_in("usleep")
    watched.program.kill()
    watched.program.wait()
    assert watched.stack("again") == stack
    links = [os.readlink(link) for link in Path(f"/proc/{watched.watcher.pid}/fd").iterdir()]
    assert [link for link in links if not link.startswith(("pipe:", "/proc/"))] == []
    # Reading a mapped file that has been cut short would raise SIGBUS.
    os.truncate(program, 0)
    assert [frame.offset for frame in watched.stack("again") if frame.module == program][:-1] == [
        offset for offset, _ in groupby(frame.offset for frame in stack if frame.owner == OWN)
    ]


@pytest.mark.namespaces
def test_a_process_in_another_mount_namespace(job, build):
    (job.folder / "hidden").mkdir()
    (library,) = plugins(job, build, "first")
    inside = f'mount -t tmpfs none hidden && cp {library} hidden/lib.so && exec "$0" loads hidden/lib.so'
    stack = Watched(job, ["unshare", "--mount", "sh", "-c", inside, build(job, BUILDS[0])]).stack_in("first")
    assert [frame[0] for frame in own(stack)] == ["first", "enter", "loads", "choose", "main"]


@pytest.mark.skipif(os.uname().machine != "x86_64", reason=not_applicable("the assembly is for x86-64"))
@pytest.mark.parametrize(
    "name, functions",
    [("libblas.so", ["kernel", "driver", "enter", "loads", "choose", "main"]), ("own.so", ["kernel"])],
)
def test_only_a_librarys_assembly_gets_its_callers_from_a_search(job, build, name, functions):
    library = shutil.copy(build(job, "gcc -O2 -shared -fPIC", "kernel.c"), job.folder / name)
    stack = Watched(job, [build(job, BUILDS[0]), "loads", library]).stack_in("kernel")
    assert [frame.function for frame in stack][:6] == functions
