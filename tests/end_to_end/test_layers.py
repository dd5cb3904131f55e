"""tools/check-layers, on small trees that each break one rule."""

import json
import subprocess
from pathlib import Path

import pytest
from harness import ROOT

VALID_TREE = {
    "lib/core/log.h": "void say(void);",
    "lib/core/log.c": '#include "core/log.h"\nvoid say(void) {}',
    "lib/store/file.h": "#if 0\n#include <hdf5.h>\n#endif",
    "lib/store/file.c": '#include "core/log.h"\nvoid store(void) { say(); }',
    "lib/analysis/steps.c": "void store(void);\nvoid analyse(void) { store(); }",
}

CASES = {
    "valid": ({}, ""),
    "include against the layers": (
        {"lib/work/team.c": '#include "analysis/steps.h"', "lib/analysis/steps.h": ""},
        "lib/work/team.c includes lib/analysis/steps.h: lib/work may not use lib/analysis\n",
    ),
    "symbol from outside the traced process": (
        {"mpi/call.c": "void store(void);\nvoid call(void) { store(); }"},
        "mpi/call.c uses store of lib/store/file.c: lib/store must stay out of the traced process\n",
    ),
    "mpi.h outside its folder": (
        {"tools/main.c": "#if 0\n#include <mpi.h>\n#endif"},
        "tools/main.c includes mpi.h: mpi.h belongs in mpi/ and tools/demo/\n",
    ),
    "hdf5.h through a header": (
        {"tools/main.c": '#include "store/file.h"'},
        "tools/main.c includes lib/store/file.h: hdf5.h belongs in lib/store/\n",
    ),
    "circle of an include and a symbol": (
        {
            "lib/core/log.c": "void now(void);\nvoid say(void) { now(); }",
            "lib/core/clock.c": '#include "core/log.h"\nvoid now(void) {}',
        },
        "a circle:\n"
        "    lib/core/clock.c includes lib/core/log.h\n"
        "    lib/core/log.c uses now of lib/core/clock.c\n",
    ),
    "new folder": ({"lib/new/new.c": ""}, "lib/new/new.c is in no layer: add its folder to LAYERS\n"),
}


def build(root: Path, files: dict[str, str]) -> None:
    (root / "build").mkdir()
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text + "\n")
    entries = []
    for source in sorted(root.rglob("*.c")):
        command = f"cc -I../lib -o {source.stem}.o -c {source}"
        subprocess.run(command.split(), cwd=root / "build", check=True)
        entries.append({"directory": str(root / "build"), "file": str(source), "command": command})
    (root / "build/compile_commands.json").write_text(json.dumps(entries))


def check(root: Path) -> tuple[int, str]:
    result = subprocess.run([ROOT / "tools/check-layers"], cwd=root, stdout=subprocess.PIPE, text=True)
    return result.returncode, result.stdout


@pytest.mark.parametrize("case", CASES)
def test_each_rule(tmp_path: Path, case: str) -> None:
    changes, complaint = CASES[case]
    build(tmp_path, VALID_TREE | changes)
    assert check(tmp_path) == (1 if complaint else 0, complaint)


def test_a_missing_object_is_no_pass(tmp_path: Path) -> None:
    build(tmp_path, VALID_TREE)
    (tmp_path / "build/steps.o").unlink()
    assert check(tmp_path) == (1, "lib/analysis/steps.c has not been built\n")
