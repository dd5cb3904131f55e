import json
import os

import pytest
from harness import BUILD, ROOT, TRACEGATHER, messages, script

RUN_ERRORS = [
    ("--every 2 --active 3", "--every 2 is less than"),
    ("--every 9 --wait 1", "cannot be combined"),
    ("--steps 5:5", "A less than B"),
    ("--steps 1:5 --active 2", "cannot be combined"),
    ("--capture api --wait 1", "cannot be combined"),
    ("--trigger-signal USR1", "needs --capture trigger"),
    ("--capture trigger --trigger-signal KILL", "USR1"),
    ("--active 0", "from 1"),
    ("--wait -1", "from 0"),
    ("--wait 99999999999999999999", "from 0"),
    ("--ranks 3-1", "0,4-7"),
    ("--sources nvtx,gpu", "nvtx,mpi,cuda"),
    ("--mpi yes", "auto|program|agent"),
    ("--spool-limit lots", "512M"),
    ("--step-rnage step", "unknown option"),
    ("--wait", "needs a value"),
]


@pytest.mark.parametrize("options, hint", RUN_ERRORS)
def test_a_usage_error_stops_run_before_the_program(job, options, hint):
    result = job.run(script("print started", "script"), options, status=2)
    assert result.stdout == "" and hint in result.stderr and job.files() == []


@pytest.mark.parametrize(
    "line",
    [
        "",
        "explode",
        "run",
        "info",
        "info a b",
        "info a --to chrome",
        "convert a -o b",
        "convert a --to chrome",
        "convert a --to svg -o b",
        "convert a --to chrome -o b --steps 3",
        "stragglers a --ranks x",
    ],
)
def test_other_usage_errors(job, line):
    result = job.tool(line, status=2)
    assert result.stdout == "" and result.stderr != ""


def test_a_missing_program_touches_nothing(job):
    job.trace.write_text("earlier")
    assert "No such file" in job.run(["no-such-program"], status=127).stderr and job.files() == ["trace.h5"]


def test_variables_are_options_and_options_win(job):
    variables = {"TRACEGATHER_STEP_RANGE": "step", "TRACEGATHER_STEPS": "0:1", "TRACEGATHER_WARMPU": 1}
    (message,) = messages(job.run(script("repeat 5 [ push step pop ]", "script"), "--steps=2:4", **variables))
    assert job.windows() == [(2, 3)] and "TRACEGATHER_WARMPU" in message


def test_the_options_page_is_the_settings_table(job):
    assert job.tool("run --help-markdown").stdout in (ROOT / "docs/options.md").read_text()


def test_exports_take_a_selection(job):
    job.run(
        script("init repeat 9 [ push step allreduce pop ] finalize"), "--step-range step --active 2", ranks=3
    )

    def steps(options):
        return [(event.rank, event.args["step"]) for event in job.chrome(options).named("step")]

    assert steps("--ranks 2 --windows 0,2") == [(2, 1), (2, 2), (2, 7), (2, 8)]
    assert steps("--ranks 0-1 --steps 2:5") == [(0, 2), (0, 4), (1, 2), (1, 4)]
    assert len(job.chakra("--windows 1").named("MPI_Allreduce", 0)) == 2
    assert job.stragglers("--steps 4:8")["matched"] == 3
    assert "no event" in job.tool("convert trace.h5 --to chrome -o x --windows 7", status=1).stderr


def test_convert_writes_whole_files_or_none(job):
    job.run(script("mark m", "script"))
    job.tool("convert trace.h5 --to chrome -o new/plain.json")
    assert json.loads((job.folder / "new/plain.json").read_text())["traceEvents"]
    assert "trace itself" in job.tool("convert trace.h5 --to chrome -o ./trace.h5", status=2).stderr
    assert "No space left" in job.tool("convert trace.h5 --to chrome -o /dev/full", status=1).stderr
    assert "Not a directory" in job.tool("convert trace.h5 --to chakra -o trace.h5/et", status=1).stderr
    assert job.files() == ["new", "trace.h5"]


def test_convert_streams(job):
    def peak_memory(events):
        job.run(script(f"push all repeat {events} [ mark m ] pop", "script"))
        process = job.start([TRACEGATHER, "convert", "trace.h5", "--to", "chrome", "-o", "/dev/null"])
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0 and job.info()["events"] == events + 1
        return usage.ru_maxrss

    assert peak_memory(3000000) < peak_memory(300000) + 16 * 1024


def test_names_cannot_drive_the_terminal(job):
    job.run(script("init repeat 5 [ on 1 [ work 'red\x1b[31m' 30 ] barrier ] finalize"), ranks=2)
    for command in ("stragglers", "info"):
        assert "red\\x1b[31m" in job.tool(f"{command} trace.h5").stdout


def test_an_installed_tree_can_be_moved(job, tmp_path):
    job.execute(["cmake", "--install", BUILD, "--prefix", tmp_path / "installed"])
    moved = (tmp_path / "installed").rename(tmp_path / "moved: here")
    (tmp_path / "link").symlink_to(moved / "bin/tracegather")
    result = job.execute(
        ["mpirun", "-n", 2, tmp_path / "link", "run", *script("init mark m barrier finalize")]
    )
    assert result.stderr == "" and len(job.counts()) == 4
