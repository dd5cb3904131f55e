"""The `tracegather` that pip installs: it becomes the real command, leaving no mark of Python on the job."""

import os
import signal
import sys
from pathlib import Path

from ._library import PREFIX

COMMAND = PREFIX / "bin/tracegather"


def main() -> None:
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    # As it was before Python chose a locale and the import set its variables.
    original = Path("/proc/self/environ").read_bytes().split(b"\0")
    environment = dict(entry.split(b"=", 1) for entry in original if entry.find(b"=") > 0)
    os.execve(COMMAND, ["tracegather", *sys.argv[1:]], environment)
