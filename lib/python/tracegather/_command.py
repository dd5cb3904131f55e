"""The commands that pip installs. Each execs the real program, after undoing what Python has changed."""

import os
import signal
import sys
from pathlib import Path

from ._library import PREFIX

COMMAND = PREFIX / "bin/tracegather"


def _exec(program: Path) -> None:
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    # This is the environment as it was before Python chose a locale and the import set its variables.
    original = Path("/proc/self/environ").read_bytes().split(b"\0")
    environment = dict(entry.split(b"=", 1) for entry in original if entry.find(b"=") > 0)
    os.execve(program, [program.name, *sys.argv[1:]], environment)


def main() -> None:
    _exec(COMMAND)


def demo() -> None:
    _exec(PREFIX / "bin/tracegather-demo")
