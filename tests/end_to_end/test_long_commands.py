"""Progress on a terminal, and what a signal leaves behind."""

import contextlib
import os
import pty
import re
import select
import signal
import subprocess
import time

import pytest
from harness import PROGRAMS, TRACEGATHER, wait_until

ERASE = "\r\033[K"
EVENT = b'[{"ph":"X","name":"a","ts":5,"dur":1},{"ph":"?"}]'


class Terminal:
    def __init__(self, job, *words, term="xterm", stdout=None):
        self.screen, side = pty.openpty()
        self.text = ""
        self.process = subprocess.Popen(
            [TRACEGATHER, *map(str, words)],
            cwd=job.folder,
            env=job.environment | {"TERM": term},
            stdin=subprocess.PIPE,
            stdout=stdout or side,
            stderr=side,
        )
        job.started.append(self.process)
        os.close(side)

    def read_until(self, pattern):
        while not re.search(pattern, self.text):
            assert select.select([self.screen], [], [], 60)[0], self.text
            self.text += os.read(self.screen, 65536).decode()

    def finish(self, stdin=b""):
        """The lines that are left on the screen."""
        self.process.stdin.write(stdin)
        self.process.stdin.close()
        with contextlib.suppress(OSError):
            while data := os.read(self.screen, 65536):
                self.text += data.decode()
        os.close(self.screen)
        self.process.wait(60)
        return [line.rpartition(ERASE)[2] for line in self.text.split("\r\n")]


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    path = tmp_path_factory.mktemp("large") / "large.h5"
    subprocess.run([PROGRAMS / "large-job", "256", "10", path], check=True)
    return path


def test_progress_gives_way_to_messages(job):
    terminal = Terminal(job, "import", "/dev/stdin", "-o", "trace.h5")
    terminal.read_until(r"tracegather: reading the files \(\d+ s\)")
    assert terminal.finish(EVENT) == [
        "tracegather: /dev/stdin: warning: dropped 1 event: the phase is not one that is imported",
        "tracegather: wrote trace.h5: 1 events of 1 rank in 1 window",
        "",
    ]


def test_progress_follows_the_reader(job, large):
    terminal = Terminal(job, "convert", large, "--to", "chrome", "-o", "-", stdout=subprocess.PIPE)
    terminal.read_until(r"exporting: 0%")
    terminal.process.stdout.read(60 << 20)
    terminal.read_until(r"exporting: [2-7]\d%")
    terminal.process.send_signal(signal.SIGINT)
    assert terminal.finish() == [""]


def test_no_progress_where_it_cannot_be_erased(job):
    command = ["import", "/dev/stdin", "-o"]
    piped = job.start([TRACEGATHER, *command, "a.h5"], takes_input=True)
    dumb = Terminal(job, *command, "b.h5", term="dumb")
    shown = Terminal(job, *command, "c.h5")
    shown.read_until(r"\(1 s\)")
    for terminal in dumb, shown:
        terminal.finish(EVENT)
    assert "reading" not in dumb.text + job.finish(piped, stdin=EVENT.decode()).stderr


def catch(process, condition):
    """Stops the process once the condition holds. False if it has ended first."""
    while not condition():
        if process.poll() is not None:
            return False
    process.send_signal(signal.SIGSTOP)
    if process.returncode is not None:
        return False
    return os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT).si_code == os.CLD_STOPPED


def has_watcher(process):
    return len(os.listdir(f"/proc/{process.pid}/task")) > 1


def run_late(job, words):
    """All that the terminal gets from a command that was held up until its first drawing was due."""
    terminal = Terminal(job, *words)
    if catch(terminal.process, lambda: has_watcher(terminal.process)):
        time.sleep(0.6)
        terminal.process.send_signal(signal.SIGCONT)
    terminal.finish()
    return "reading the trace" in terminal.text and terminal.text


@pytest.mark.parametrize("command", ["summary", "stragglers", "diff"])
def test_results_are_printed_on_a_clean_line(job, large, command):
    words = [command, *[large] * (2 if command == "diff" else 1), "--ranks", "0-127"]
    text = wait_until(lambda: run_late(job, words), "a line of progress")
    results = text.rpartition(ERASE)[2]
    assert "reading the trace" not in results
    assert results.count("\n") == job.execute([TRACEGATHER, *words]).stdout.count("\n")


def interrupt(job, command, pattern, ending):
    before = sorted(job.folder.rglob("*"))
    process = job.start(command)
    assert catch(process, lambda: any(job.folder.glob(pattern)))
    process.send_signal(ending)
    process.send_signal(signal.SIGCONT)
    result = job.finish(process, status=None)
    assert sorted(job.folder.rglob("*")) == before
    return result.returncode


@pytest.mark.parametrize(
    ("form", "pattern", "ending"),
    [
        ("chrome", "*.tmp", signal.SIGINT),
        ("perfetto", "*.tmp", signal.SIGTERM),
        ("kineto", "*.tmp/*.gz", signal.SIGINT),
        ("chakra", "*.tmp/*.et", signal.SIGHUP),
        ("otf2", "*.tmp/traces/*.evt", signal.SIGINT),
    ],
)
def test_an_interrupted_export_leaves_nothing(job, large, form, pattern, ending):
    assert (
        interrupt(job, [TRACEGATHER, "convert", large, "--to", form, "-o", "out"], pattern, ending) == -ending
    )


def test_an_interrupted_export_keeps_the_earlier_one(job, large):
    (job.folder / "out").mkdir()
    (job.folder / "out/rank0.json.gz").write_text("earlier")
    command = [TRACEGATHER, "convert", large, "--to", "kineto", "-o", "out"]
    assert interrupt(job, command, "out/.*.tmp/*.gz", signal.SIGINT) == -signal.SIGINT
    assert (job.folder / "out/rank0.json.gz").read_text() == "earlier"


def test_an_interrupted_mpirun_leaves_nothing(job, large):
    """mpirun takes a second to pass a signal on, so one process is given it."""
    line = f"echo $$ > ../pid.$OMPI_COMM_WORLD_RANK; exec {TRACEGATHER} convert {large} --to kineto -o out"
    process = job.start(["mpirun", "-n", 2, "sh", "-c", line])
    while not any(job.folder.glob("*.tmp/rank1.json.gz")):
        assert process.poll() is None
    os.kill(int((job.folder.parent / "pid.1").read_text()), signal.SIGINT)
    assert job.finish(process, status=None).returncode != 0
    assert job.files() == []


def test_an_interrupted_import_leaves_nothing(job, large):
    job.execute([TRACEGATHER, "convert", large, "--to", "kineto", "-o", "in"])
    command = ["nice", TRACEGATHER, "import", "in", "-o", "t.h5"]
    assert interrupt(job, command, "t.h5", signal.SIGINT) == -signal.SIGINT


def test_an_ignored_signal_stays_ignored(job):
    process = job.start(["nohup", TRACEGATHER, "import", "/dev/stdin", "-o", "trace.h5"], takes_input=True)
    wait_until(lambda: has_watcher(process), "the watcher")
    process.send_signal(signal.SIGHUP)
    job.finish(process, stdin=EVENT.decode())
    assert job.files() == ["trace.h5"]
