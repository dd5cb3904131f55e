"""Each way of installing, tried as its user would: elsewhere, with the checkout and the build tree gone."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from harness import BUILD, ROOT, build_setting
from needs import not_applicable
from python_jobs import mpirun, reports

VERSION = build_setting("CMAKE_PROJECT_VERSION")
# Debian's own, since the tests' interpreter lies in the build tree.
SYSTEM_PYTHON = "/usr/bin/python3"
PROFILE = """
import json, tracegather as tg
with tg.profile("python.h5"), tg.annotate("work"):
    pass
print(json.dumps([tg.__version__, tg.open("python.h5").info()["events"]]))
"""


def needs(*programs):
    missing = [program for program in programs if not shutil.which(program)]
    return pytest.mark.skipif(bool(missing), reason=f"needs {', '.join(missing)}")


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """An installation that has been moved."""
    folder = tmp_path_factory.mktemp("install")
    subprocess.run(["cmake", "--install", BUILD, "--prefix", folder / "first"], check=True)
    return (folder / "first").rename(folder / "moved")


@pytest.fixture
def alone(job):
    """Words that run a command with empty folders mounted over the checkout and the build tree."""
    hide = "".join(f"mount -t tmpfs none {shlex.quote(str(tree))} && " for tree in (BUILD, ROOT))
    for flags in ("-m", "-Urm"):
        words = ["unshare", flags, "sh", "-c", hide + 'exec "$@"', "sh"]
        if job.execute([*words, "test", "!", "-e", ROOT / "README.md"], status=None).returncode == 0:
            return words
    pytest.skip(not_applicable("hiding the build tree needs a mount namespace"))


def do_the_main_job(job, alone, programs, python):
    """With one rank so slow that no load on the machine can hide it."""
    command = [*alone, programs / "tracegather"]
    launch = [*alone, *mpirun(4), programs / "tracegather", "run", "--step-range", "step", "--steps", "2:8"]
    assert job.execute([*launch, "--", programs / "tracegather-demo", 8, 2, 100]).stderr == ""
    assert re.match(r"Rank 2 .* in data_load ", job.execute([*command, "stragglers", "trace.h5"]).stdout)
    job.execute([*command, "convert", "trace.h5", "--to", "chakra", "-o", "et"])
    job.execute([*command, "report", "trace.h5", "-o", "report.html"])
    assert job.windows() == [(2, 7)] and job.info()["complete"] and (job.folder / "et/trace.3.et").exists()
    assert reports(job.execute([*alone, *python, "-c", PROFILE])) == [[VERSION, 2]]


def pack(job, generator, pattern):
    job.execute(["cpack", "--config", BUILD / "CPackConfig.cmake", "-G", generator, "-B", "."])
    (package,) = job.folder.glob(pattern)
    return package


@needs(SYSTEM_PYTHON)
def test_the_archive(job, alone):
    archive = pack(job, "TGZ", f"tracegather-{VERSION}-linux-*.tar.gz")
    job.execute(["tar", "-xzf", archive])
    top = job.folder / archive.name.removesuffix(".tar.gz")
    do_the_main_job(job, alone, top / "bin", ["env", f"PYTHONPATH={top}/lib/python", SYSTEM_PYTHON])
    assert sorted(os.listdir(top / "share/tracegather/slurm")) == sorted(os.listdir(ROOT / "slurm"))
    assert not (top / "lib/python3").exists()


@needs("dpkg-shlibdeps", "file", SYSTEM_PYTHON)
def test_the_debian_package(job, alone):
    package = pack(job, "DEB", f"tracegather_{VERSION}_*.deb")
    depends = job.execute(["dpkg-deb", "--field", package, "Depends"]).stdout
    assert [
        name for name in ("openmpi-bin", "libopenmpi", "libprotobuf-c", "libdw") if name not in depends
    ] == []
    job.execute(["dpkg-deb", "--extract", package, "root"])
    # As Debian's Python does with the same folder under /usr.
    site = f"import site, sys; site.addsitedir('{job.folder}/root/usr/lib/python3/dist-packages')"
    do_the_main_job(
        job, alone, job.folder / "root/usr/bin", [SYSTEM_PYTHON, "-c", f"{site}; exec(sys.argv[2])"]
    )


def commit_the_working_tree(job, repository):
    listed = job.execute(["git", "-C", ROOT, "ls-files", "-zco", "--exclude-standard"]).stdout
    for name in listed.split("\0"):
        if (ROOT / name).is_file():
            (repository / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, repository / name)
    git = ["git", "-C", repository, "-c", "user.name=test", "-c", "user.email=test@localhost"]
    for words in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "All", "--no-gpg-sign"]):
        job.execute([*git, *words])


@needs("git", SYSTEM_PYTHON)
@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="needs a git checkout")
def test_a_wheel_from_a_git_url(job, alone):
    """`pip install URL` is these two steps. The tests have no network, and so build in their environment."""
    repository, environment = job.folder.parent / "repository", job.folder.parent / "environment"
    commit_the_working_tree(job, repository)
    pip, offline = [sys.executable, "-m", "pip"], ["--quiet", "--no-deps", "--no-index"]
    settings = [
        "cmake.define.CMAKE_C_FLAGS_RELWITHDEBINFO=-O0",
        f"cmake.define.TRACEGATHER_CUDA_HEADERS={build_setting('TRACEGATHER_CUDA_HEADERS')}",
    ]
    build = ["wheel", *offline, "--no-build-isolation", *(f"--config-settings={each}" for each in settings)]
    subprocess.run(
        [*pip, *build, f"git+{repository.as_uri()}"],
        cwd=job.folder,
        env=os.environ | {"CMAKE_BUILD_PARALLEL_LEVEL": str(os.cpu_count())},
        check=True,
    )
    shutil.rmtree(repository)
    (wheel,) = job.folder.glob(f"tracegather-{VERSION}-py3-none-linux_*.whl")
    job.execute([SYSTEM_PYTHON, "-m", "venv", "--without-pip", environment])
    job.execute([*pip, "--python", environment / "bin/python", "install", *offline, wheel])

    do_the_main_job(job, alone, environment / "bin", [environment / "bin/python"])
    assert len(list(environment.glob("lib/*/site-packages/tracegather/py.typed"))) == 1
    assert (environment / "share/man/man1/tracegather.1").exists()
    # The command starts as a Python script, which must leave no mark on the job.
    shown = ["sh", "-c", "grep SigIgn /proc/$$/status; echo $LC_CTYPE"]
    through_run = job.execute([environment / "bin/tracegather", "run", "-o", "other.h5", *shown], LANG="C")
    assert through_run.stdout == job.execute(shown, LANG="C").stdout and job.info("other.h5")["complete"]


@pytest.mark.parametrize(
    "build",
    [
        'cmake -S source -B . -DCMAKE_PREFIX_PATH="$0" && cmake --build .',
        pytest.param(
            'mpicc -o solver source/solver.c $(PKG_CONFIG_PATH="$0/lib/pkgconfig" pkg-config --cflags --libs '
            f"'tracegather = {VERSION}')",
            marks=needs("pkg-config"),
        ),
    ],
    ids=["cmake", "pkg-config"],
)
def test_an_outside_project(job, alone, prefix, build):
    shutil.copytree(ROOT / "tests/outside", job.folder / "source")
    job.execute([*alone, "sh", "-c", build, prefix])
    assert job.execute([*alone, *mpirun(2), "./solver"], TRACEGATHER_STEPS="1:3").stderr == ""
    solves = [(event.rank, event.args["step"]) for event in job.chrome().named("solve")]
    assert solves == [(0, 1), (0, 2), (1, 1), (1, 2)] and job.stragglers()["matched"] == 2


def test_no_program_looks_for_libraries_in_the_working_folder_or_the_build_tree(job, prefix):
    for tree in (BUILD, prefix):
        helpers = filter(Path.is_file, tree.glob("libexec/*"))
        files = [*tree.glob("bin/*"), *helpers, tree / "lib/libtracegather.so"]
        paths = re.findall(r"Library r(?:un)?path: \[(.*)\]", job.execute(["readelf", "-d", *files]).stdout)
        folders = [Path(folder) for path in paths for folder in path.split(":")]
        assert [folder for folder in folders if not folder.is_absolute() or BUILD in folder.parents] == []


def test_the_library_keeps_its_name_and_every_symbol_of_the_first_release(job, prefix):
    """Whatever has to leave tests/fixtures/symbols-0.txt changes the 0 in the library's name."""
    library = prefix / "lib/libtracegather.so"
    assert "Library soname: [libtracegather.so.0]" in job.execute(["readelf", "-d", library]).stdout
    exported = set(job.execute(["nm", "-D", "--defined-only", "-j", library]).stdout.split())
    promised = set((ROOT / "tests/fixtures/symbols-0.txt").read_text().split())
    declared = set(re.findall(r"\b(tracegather_\w+)\(", (prefix / "include/tracegather.h").read_text()))
    assert promised - exported == set()
    # The other functions are private to the Python package, which checks their version, and to the hooks for
    # PyTorch, which are installed with the library.
    assert {name for name in exported if re.match("tracegather_(?!binding_|torch_)", name)} == declared


def module_systems():
    places = [os.environ.get("LMOD_CMD"), "/usr/share/lmod/lmod/libexec/lmod", shutil.which("modulecmd")]
    found = sorted({place for place in places if place and os.path.exists(place)})
    return found or [pytest.param(None, marks=pytest.mark.skip(reason="needs Lmod or Environment Modules"))]


@pytest.mark.parametrize("system", module_systems())
@pytest.mark.parametrize("linked", [False, True])
def test_the_module_file(job, prefix, system, linked):
    folder = prefix / "share/tracegather/modulefiles"
    if linked:
        (job.folder / "tracegather").mkdir()
        (job.folder / "tracegather" / VERSION).symlink_to(folder / "tracegather" / VERSION)
    session = f"""
        module() {{ eval "$({system} bash "$@")"; }}
        module use {job.folder if linked else folder}
        module load tracegather
        command -v tracegather
        {sys.executable} -c 'import tracegather; print(tracegather.__file__)'
        echo "$PKG_CONFIG_PATH $CMAKE_PREFIX_PATH $MANPATH"
        module unload tracegather
        echo "$PATH $MANPATH"
        """
    job.environment = {"PATH": "/usr/bin:/bin", "HOME": str(job.folder), "MANPATH": "/usr/share/man"}
    assert job.execute(["bash", "-c", session]).stdout.splitlines() == [
        f"{prefix}/bin/tracegather",
        f"{prefix}/lib/python/tracegather/__init__.py",
        f"{prefix}/lib/pkgconfig {prefix} {prefix}/share/man:/usr/share/man",
        "/usr/bin:/bin /usr/share/man",
    ]


@needs("mandoc")
def test_the_man_page_has_every_word_of_every_help(job, prefix):
    page = prefix / "share/man/man1/tracegather.1"
    findings = job.execute(["mandoc", "-Tlint", "-Wwarning", page], status=None).stdout.splitlines()
    assert [finding for finding in findings if "missing date" not in finding] == []
    shown = re.sub(".\b", "", job.execute(["mandoc", "-Tascii", "-Owidth=999", page]).stdout)
    commands = re.findall(r"^  ([a-z]+)  ", job.tool("--help").stdout, re.MULTILINE)
    helps = [f"{name} {job.tool(f'{name} --help').stdout.removeprefix('usage: ')}" for name in commands]
    assert shown[shown.index("COMMANDS") : shown.index("EXIT STATUS")].split()[1:] == "".join(helps).split()


@pytest.mark.parametrize("shell", ["bash", pytest.param("zsh", marks=needs("zsh"))])
def test_completion(job, prefix, shell):
    cases = {
        "str": ["stragglers"],
        "help conv": ["convert"],
        "info --": ["--help", "--json"],
        "convert t.h5 --f": ["--faithful"],
        "convert t.h5 --to ch": ["chakra", "chrome"],
        "convert t.h5 --to = k": ["kineto"],
        "run --step": ["--step-range", "--steps"],
        "run --mpi ''": ["agent", "auto", "program"],
        "run --capture m": ["monitor"],
        "run -o ''": [],
        "run -- ./app --st": [],
    }
    # zsh's bashcompinit runs completions under this emulation.
    first = (
        "complete() { :; }" if shell == "bash" else "autoload -U bashcompinit; bashcompinit; compdef() { :; }"
    )
    lines = [first, f". {prefix}/share/bash-completion/completions/tracegather"]
    lines += ["emulate sh; setopt ksh_glob no_sh_glob"] * (shell == "zsh")
    for typed in cases:
        lines.append(f"COMP_WORDS=({prefix}/bin/tracegather {typed}); COMP_CWORD={len(typed.split())}")
        lines.append('_tracegather; echo "${COMPREPLY[@]}"')
    result = job.execute([shell, "-s"], stdin="\n".join(lines) + "\n")
    offered = [sorted(line.split()) for line in result.stdout.splitlines()]
    assert dict(zip(cases, offered, strict=True)) == cases and result.stderr == ""


def test_cmake_names_all_that_it_lacks(job):
    absent = [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ("HDF5", "MPI")]
    result = job.execute(["cmake", "-S", ROOT, "-B", ".", *absent], status=1)
    assert re.findall(r"Ubuntu: (.*)\)", result.stderr) == ["libhdf5-dev", "libopenmpi-dev openmpi-bin"]


def test_setup_lists_what_it_cannot_install(job):
    """With stand-ins for the system's tools, on a machine that lacks two packages."""
    stand_ins = {
        "dpkg-query": "case $4 in libhdf5-dev | zlib1g-dev) exit 1 ;; *) echo installed ;; esac",
        "sudo": "echo 'not in the sudoers file' >&2; exit 1",
        "apt-get": "exit 100",
        "cmake": "echo 'Could NOT find ZLIB'; exit 1",
    }
    (job.folder / "tools").mkdir()
    shutil.copy(ROOT / "tools/setup", job.folder / "tools")
    for name, text in stand_ins.items():
        (job.folder / name).write_text(f"#!/bin/sh\n{text}\n")
        (job.folder / name).chmod(0o755)
    result = job.execute(["tools/setup"], status=1, PATH=f"{job.folder}:/usr/bin:/bin")
    assert "Could NOT find ZLIB" in result.stderr
    assert "    apt-get install libhdf5-dev zlib1g-dev" in result.stderr.splitlines()[-3:]
