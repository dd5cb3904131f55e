"""Runs a task as Slurm's default proctrack/cgroup does: step_end.py COMMAND...

The moment that the task has ended, all that it started is killed, whatever its session or its parent.
"""

import ctypes
import os
import signal
import sys
from pathlib import Path

PR_SET_CHILD_SUBREAPER = 36

ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
children = Path(f"/proc/self/task/{os.getpid()}/children")
# Slurm signals each process of a step, so there is nothing to pass on.
signal.signal(signal.SIGTERM, lambda *_: None)
task = os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, setsigdef=[signal.SIGPIPE, signal.SIGXFSZ])
while (ended := os.wait())[0] != task:
    pass
while orphans := [int(word) for word in children.read_text().split()]:
    for orphan in orphans:
        os.kill(orphan, signal.SIGKILL)
    for orphan in orphans:
        os.waitpid(orphan, 0)
status = os.waitstatus_to_exitcode(ended[1])
sys.exit(status if status >= 0 else 128 - status)
