"""What the tests of harm and of limits share."""

import re
import shlex

from harness import PROGRAMS, messages

DROPPED = re.compile(r"tracegather: (?:rank \d+: )?(\d+) events? (?:was|were) dropped: (.*)")


def cramped(text, program="cramped"):
    """Returns a command line for tests/programs/cramped.c."""
    return [PROGRAMS / program, *shlex.split(text)]


def limited(limits, command):
    """Puts the command under the options of bash's `ulimit`."""
    return ["bash", "-c", f'ulimit {limits} && exec "$@"', "bash", *command]


def losses(result):
    """Returns the count and the reasons of each message about dropped events."""
    return [(int(found[1]), found[2]) for line in messages(result) if (found := DROPPED.fullmatch(line))]


def warnings(result):
    """Returns the other messages."""
    return [line for line in messages(result) if not DROPPED.fullmatch(line)]
