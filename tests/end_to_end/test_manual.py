"""Runs the examples of the manual and of each command's help, and holds the manual to the command."""

import os
import re
import shlex
import shutil
import subprocess
import textwrap

import pytest
from harness import BUILD, ROOT, TRACEGATHER, messages, script
from python_jobs import code_blocks, program, steps_of, warnings

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
APP = script("init repeat 12 [ push step on 1 [ work load 2 ] allreduce pop ] finalize")
# These ask a running job, and there is none; test_hangs.py and test_trigger.py give them one.
NEED_A_JOB = ("hang", "trigger")


def help_of(*command):
    return subprocess.run([TRACEGATHER, *command, "--help"], capture_output=True, text=True).stdout


HELP = {name: help_of(name) for name in re.findall(r"^  ([a-z]+)  ", help_of(), re.MULTILINE)}


def command_lines(text):
    """The lines of code that call the command, each as its variables and the words from the subcommand on."""
    fenced = "".join(re.findall(r"^```(?:sh|console)?\n(.*?)^```", text, re.MULTILINE | re.DOTALL))
    code = re.findall(r"^  +(.*)", text.replace("\\\n", " ") + textwrap.indent(fenced, "  "), re.MULTILINE)
    call = rf"(?:\$ )?((?:\w+=\S+ )*)(?:(?:mpirun|srun) .*?)?tracegather ((?:{'|'.join(HELP)})\b.*)"
    return [match.groups() for line in code if (match := re.fullmatch(call, line))]


def is_synopsis(words):
    return re.search(r"\[-|\b(TRACE|FORMAT|PATH|OPTIONS)\b", words)


EXAMPLES = sorted(
    {line for text in [*HELP.values(), *(page.read_text() for page in PAGES)] for line in command_lines(text)}
)


@pytest.mark.parametrize("name", HELP)
def test_each_command_has_help_with_an_example(job, name):
    assert HELP[name].startswith("usage: ") and job.tool(f"help {name}").stdout == HELP[name]
    assert name in [words.split()[0] for _, words in command_lines(HELP[name]) if not is_synopsis(words)]


@pytest.mark.parametrize("name", HELP)
def test_each_command_suggests_the_option_that_was_meant(job, name):
    options = re.findall(r"(?:^  |\[)(--[a-z-]+)", HELP[name], re.MULTILINE)
    option = max(options, key=len, default="--help")
    mistyped = option[:-2] + option[-1] + option[-2]
    (message,) = messages(job.tool(f"{name} {mistyped}", status=2))
    assert f"unknown option '{mistyped}' (did you mean '{option}'?)" in message


@pytest.mark.parametrize(
    "line, message",
    [
        ("straglers t.h5", "unknown command 'straglers' (did you mean 'stragglers'?)"),
        ("sum t.h5", "unknown command 'sum' (did you mean 'summary'?)"),
        ("help covnert", "unknown command 'covnert' (did you mean 'convert'?)"),
        ("version", "unknown command 'version' (did you mean '--version'?)"),
        ("explode", "unknown command 'explode';"),
        ("x" * 300, "unknown command 'xxx"),
        ("run --step_range=step ./app", "(did you mean '--step-range'?)"),
        ("run -warmup 2 ./app", "(did you mean '--warmup'?)"),
        ("run --colour ./app", "unknown option '--colour';"),
        ("summary t.h5 --rnaks=2", "unknown option '--rnaks' (did you mean '--ranks'?)"),
        ("info t.h5 --json=1", "--json takes no value"),
        ("convert t.h5 -o", "-o needs a value"),
    ],
    ids=lambda text: text[:24],
)
def test_mistakes(job, line, message):
    assert message in messages(job.tool(line, status=2))[0]


def test_a_mistyped_variable_suggests_the_nearest(job):
    (message,) = messages(job.run(["true"], TRACEGATHER_WARMPU=1))
    assert "TRACEGATHER_WARMPU is no setting" in message and "did you mean 'TRACEGATHER_WARMUP'?" in message


def run_example(job, variables, words):
    """On a trace that is there under whatever name it asks for, and with our program in place of its own."""
    words = shlex.split(words, comments=True)
    words = words[
        : next((i for i, word in enumerate(words) if word in ("--", "|", ">", "&", "&&")), len(words))
    ]
    words = [word.lstrip("/") if word.startswith("/") else word for word in words]
    variables = dict(pair.split("=", 1) for pair in shlex.split(variables))
    if words[0] == "run":
        launch = ["mpirun", "-n", 2, TRACEGATHER, *words, "--", *APP]
        return job.execute(launch, status=None, **variables).returncode == 0
    for word in words[1:]:
        if re.search(r"\.h5(\.\d+)?$", word):
            (job.folder / word).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(job.folder / "sample", job.folder / word)
        elif words[0] == "import" and word.endswith("/"):
            job.tool(f"convert sample --to kineto -o {word}")
    status = job.execute([TRACEGATHER, *words], status=None, **variables).returncode
    return status == 0 or (status == 1 and words[0] in NEED_A_JOB)


def test_the_examples_run(job):
    job.run(APP, "-o sample --step-range step --wait 1 --warmup 2 --active 3", ranks=4)
    examples = [example for example in EXAMPLES if not is_synopsis(example[1])]
    assert {words.split()[0] for _, words in examples} == set(HELP)
    assert [example for example in examples if not run_example(job, *example)] == []


def test_a_synopsis_names_only_real_options():
    for _, words in EXAMPLES:
        options = re.findall(r"--[a-z][a-z-]*", words.partition(" -- ")[0])
        assert [option for option in options if option not in HELP[words.split()[0]]] == [], words


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_variables_are_real(page):
    text = page.read_text()
    links = re.findall(r"\]\((?!\w+:)([^)#]+)[^)]*\)", text)
    assert [link for link in links if not (page.parent / link).exists()] == []
    anchors = re.findall(r"\]\((?!\w+:)([^)#]*)#([^)]+)\)", text)
    assert [(to, name) for to, name in anchors if name not in anchors_of(page.parent / (to or page))] == []
    known = (
        HELP["run"]
        + (BUILD / "CMakeCache.txt").read_text()
        + (ROOT / "lib/include/tracegather.h").read_text()
    )
    variable = r"\bTRACEGATHER_[A-Z_]*[A-Z]\b"
    assert set(re.findall(variable, text)) - set(re.findall(variable, known)) == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_paths_of_the_source_are_real(page):
    paths = re.findall(
        r"(?<![\w/.-])(?:lib|mpi|tools|tests|slurm|packaging|docs)/[\w./-]*\w", page.read_text()
    )
    installed = ("lib/libtracegather.so.0", "lib/cmake", "lib/pkgconfig")
    paths = [path for path in paths if path not in installed and "NAME" not in path]
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_the_readme_lists_every_page():
    listed = re.findall(r"^\| \[.*?\]\((docs/.*?)\)", PAGES[0].read_text(), re.MULTILINE)
    assert sorted(ROOT / path for path in listed) == PAGES[1:]


def test_the_readmes_figures_are_those_of_the_benchmarks():
    table = (ROOT / "docs/performance.md").read_text()

    def ours_and_beside(what):
        row = re.search(rf"^\| {re.escape(what)} \| ([\d.,]+) .*?: ([\d.,]+) ", table, re.MULTILINE)
        return [float(figure.replace(",", "")) for figure in row.groups()]

    call, eztrace_call = ours_and_beside("Time added to an MPI call of an exchange")
    traced, untraced = ours_and_beside("LAMMPS, 256 atoms, loop time")
    importing, peer = ours_and_beside("`import` plus `summary` of `large_v100`, CPU time")
    added, _ = ours_and_beside("CPU time that a recorded step adds to the training thread")
    traced_step, untraced_step = ours_and_beside("A DDP step at full width: tracegather")
    pause, _ = ours_and_beside("Pause at the end of a window of 8 steps")
    sampled = ("a C program", "LAMMPS", "a Python program", "a C program that sleeps half the time")
    monitored = ("MPI over TCP with 10 ms steps", "DDP with 50 ms steps")
    cost = PAGES[0].read_text().partition("## Cost")[2].partition("##")[0]
    assert re.findall(r"(?<!every )\b([\d.]+) ?(?:ns|us|ms|s|%|bytes)(?!\w)", cost) == [
        f"{ours_and_beside('NVTX push and pop, recording')[0]:.0f}",
        f"{call:.0f}",
        f"{eztrace_call:.0f}",
        f"{ours_and_beside('Pause when a window of 10,000 events closes')[0]:.0f}",
        f"{100 * (traced / untraced - 1):.0f}",
        f"{ours_and_beside('Trace size on LAMMPS')[0]:.1f}",
        *(f"{ours_and_beside(f'Sampling {program}, of its CPU time')[0]:.1f}" for program in sampled),
        f"{added / 1000:.1f}",
        f"{untraced_step:.0f}",
        f"{100 * (traced_step / untraced_step - 1):.0f}",
        f"{pause:.0f}",
        *(f"{ours_and_beside(f'Monitoring {job}, of its CPU time')[0]:.1f}" for job in monitored),
        f"{importing / 1000:.1f}",
        f"{peer / 1000:.1f}",
    ]


@pytest.mark.skipif(not shutil.which("lmp"), reason="LAMMPS is not installed")
def test_the_walkthrough(job):
    """Its commands run as they are written. Times vary, so only what does not depend on them is compared."""
    shutil.copy(ROOT / "docs/slab.lmp", job.folder)
    session = "".join(code_blocks("walkthrough.md", "console"))
    path = f"{TRACEGATHER.parent}:{os.environ['PATH']}"
    printed = "".join(
        job.execute(["sh", "-c", command], PATH=path).stdout
        for command in re.findall(r"^\$ (.*)", session, re.MULTILINE)
    )
    for line in (
        r"state +complete",
        r"clocks +one clock for all",
        r"Rank 0 computes .* longer .*, in PairLJCut::compute \(from Verlet::run\)\.",
        r"The other rank waits for it; sharing that work evenly would save \d+% of the run",
        r"Parallel efficiency: \d+% = load balance \d+% x serialisation",
        r" +rank +waited +made others wait +(set-up|by round)",
        r"The critical path:",
        r".* was recorded; \d+ collectives and messages matched, 0 unmatched",
        r"Nlocal: .* 15680 max +0 min",
        r"Nlocal: .* 78\d\d max +78\d\d min",
        r"The recorded time went from ",
        r"Before: Rank 0 computes ",
        r".* on rank \d +\(waiting for other ranks\)",
    ):
        assert re.search(f"^{line}", session, re.MULTILINE), line
        assert re.search(f"^{line}", printed, re.MULTILINE), printed


def test_the_c_example(job):
    around = (
        "#include <tracegather.h>\nstatic double solve(void) { return 0.5; }\nint main(void) { int steps = 3;"
    )
    (job.folder / "example.c").write_text(f"{around}\n{code_blocks('c-api.md', 'c')[0]}}}\n")
    library = [f"-I{ROOT}/lib/include", f"-L{BUILD}/lib", f"-Wl,-rpath,{BUILD}/lib", "-ltracegather"]
    job.execute([os.environ.get("CC", "cc"), "-Wall", "-Werror", "example.c", *library])
    job.execute(["./a.out"])
    assert steps_of(job, "solve") == {0: [0, 1, 2]} and job.counts()[0, "residual"] == 3


def test_the_python_examples(job):
    """Those that need PyTorch are in test_python_wrappers.py."""
    first, reading = [block for block in code_blocks("python.md", "python") if "trace.h5" in block]
    assert warnings(job.execute(program(job, f"loader = range(8)\n{first}"))) == []
    assert steps_of(job, "forward") == {0: [1002, 1003, 1006, 1007]}
    job.execute(program(job, f"with tg.profile() as profiler: loop(profiler, 12)\n{reading}"))
    assert {"report.html", "trace.pftrace"} <= set(job.files())
