"""Runs real jobs, and reads their traces back through the command.

Each test gets a `Job` from the fixture `job`. It owns a working folder, a spool folder and the processes that
it starts, and the fixture ends them. TG_BUILD names the build to test, if that is not build/.
"""

import gzip
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import time
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path

import chakra_reader
import chrome_reader

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("TG_BUILD", ROOT / "build"))
TRACEGATHER = BUILD / "bin/tracegather"
# Commands that read traces run under ASan and UBSan, if that build exists.
SANITIZED = BUILD / "sanitized/bin/tracegather"
READER = SANITIZED if SANITIZED.exists() else TRACEGATHER
PROGRAMS = BUILD / "tests"
PROMTOOL = Path(shutil.which("promtool") or ROOT / "build/promtool")
# These traces are too large for the repository. Tests that read them have the marker `samples`.
SAMPLES = ROOT.parent / "shared/data"

MPI_SETTINGS = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_btl_vader_single_copy_mechanism": "none",
    "OMPI_MCA_btl_tcp_if_include": "lo",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_plm_rsh_agent": "false",  # no other host is used, and ssh may be absent
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "PRTE_MCA_hwloc_default_binding_policy": "none",
}

# Looking for the machine's devices takes half of a small MPI job's CPU time, and no test uses one.
NO_DEVICES = {"HWLOC_COMPONENTS": "-linuxio", "HWLOC_PLUGINS_PATH": ""}

# Each pair is a value of --mpi and a program to run with it. Together they cover who can call MPI_Init.
MODES = [("auto", "script-mpi"), ("program", "script-mpi"), ("auto", "script"), ("agent", "script")]


def build_setting(name):
    return re.search(rf"^{name}:\w+=(.*)$", (BUILD / "CMakeCache.txt").read_text(), re.MULTILINE)[1]


def script(text, program="script-mpi"):
    """Returns a command line for tests/programs/script.c."""
    return [PROGRAMS / program, *shlex.split(text)]


def traced(command, options="", ranks=None, launcher=("mpirun",)):
    launch = [*launcher, "-n", ranks] if ranks else []
    return [*launch, TRACEGATHER, "run", *shlex.split(options), "--", *command]


def wait_until(condition, what, timeout=60):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return result


@contextmanager
def stopped(process):
    os.kill(process, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(process, signal.SIGCONT)


def fault(kind, program="-agent", **settings):
    """Returns the variables for tests/doubles/faults.c."""
    named = {f"FAULT_{name.upper()}": value for name, value in settings.items()}
    return {"LD_PRELOAD": PROGRAMS / "doubles/libfaults.so", "FAULT": kind, "FAULT_PROGRAM": program, **named}


def as_an_ordinary_user(user=65534):
    """Returns a command's prefix. Of root's rights the user keeps only that to reach the build's files."""
    keeps_access = [
        "--securebits=+no_setuid_fixup",
        "--inh-caps=+dac_override",
        "--ambient-caps=+dac_override",
    ]
    return ["setpriv", f"--reuid={user}", *keeps_access] if os.geteuid() == 0 else []


def messages(result):
    return [line for line in result.stderr.splitlines() if line.startswith("tracegather:")]


class Job:
    def __init__(self, base):
        self.folder, self.spool = base / "job", base / "spool"
        self.folder.mkdir()
        self.spool.mkdir()
        self.trace = self.folder / "trace.h5"
        self.expects_clean_spool = True
        self.started = []
        self.launcher = ["mpirun"]
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("TRACEGATHER_", "SLURM_"))}
        self.environment = inherited | MPI_SETTINGS | NO_DEVICES | {"TRACEGATHER_SPOOL_DIR": str(self.spool)}
        self.environment["TEST_JOB"] = str(self.folder)

    def start(self, command, takes_input=False, **variables):
        """Only a job that takes input gets a pipe. Hydra fails if one is closed just as its job ends."""
        process = subprocess.Popen(
            [str(word) for word in command],
            cwd=self.folder,
            env=self.environment | {name: str(value) for name, value in variables.items()},
            stdin=subprocess.PIPE if takes_input else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
            start_new_session=True,
        )
        self.started.append(process)
        return process

    def finish(self, process, status=0, stdin=""):
        stdout, stderr = process.communicate(stdin, timeout=300)
        assert status is None or process.returncode == status, stdout + stderr
        assert "Sanitizer" not in stderr and "runtime error" not in stderr, stderr
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def execute(self, command, status=0, stdin="", **variables):
        return self.finish(self.start(command, bool(stdin), **variables), status, stdin)

    def run(self, command, options="", ranks=None, status=0, **variables):
        return self.execute(traced(command, options, ranks, self.launcher), status, **variables)

    def run_until(self, condition, command, options="", ranks=None, **variables):
        """Traces a job until a condition holds. Then it makes the file "go", at which the job must end.

        A busy machine can hold up the sampler for longer than any fixed time that a test could afford.
        """
        command = traced(command, f"--window-seconds 0.2 {options}", ranks, self.launcher)
        process = self.start(command, **variables)
        wait_until(self.live_info, "the trace")
        wait_until(condition, "the samples")
        (self.folder / "go").touch()
        return self.finish(process)

    def stop(self):
        for process in self.started:
            if process.poll() is None:
                process.terminate()
                try:
                    process.wait(30)
                finally:
                    process.kill()  # A deadlocked mpirun ignores the request.

    def tool(self, line, status=0):
        return self.execute([READER, *shlex.split(line)], status)

    def info(self, trace="trace.h5"):
        return json.loads(self.tool(f"info {trace} --json").stdout)

    def live_info(self):
        """Returns the info of a trace that is being written, or None while it cannot be opened."""
        result = self.tool("info trace.h5 --json", status=None)
        return json.loads(result.stdout) if result.returncode == 0 else None

    def windows(self):
        return [(window["first_step"], window["last_step"]) for window in self.info()["windows"]]

    def stragglers(self, options=""):
        return json.loads(self.tool(f"stragglers trace.h5 --json {options}").stdout)

    def chrome(self, options="", trace="trace.h5"):
        """Returns the export, after checking every rule that Perfetto has."""
        self.tool(f"convert {trace} --to chrome -o ../trace.json.gz {options}")
        return chrome_reader.read(gzip.decompress((self.folder.parent / "trace.json.gz").read_bytes()))

    def chakra(self, options=""):
        """Returns the export, after checking every rule that ASTRA-sim has."""
        self.tool(f"convert trace.h5 --to chakra -o ../et/ {options}")
        return chakra_reader.read(self.folder.parent / "et", simulable="--faithful" not in options)

    def counts(self):
        """Counts the program's own events, by rank and name."""
        return Counter((event.rank, event.name) for event in self.chrome().own())

    def files(self):
        return sorted(path.name for path in self.folder.iterdir())

    def announced(self, name, rank, timeout=60):
        """Waits for a script's `announce`, and returns the id of its process."""
        path = self.folder / f"{name}.{rank}"
        return int(wait_until(lambda: path.exists() and path.read_text(), path.name, timeout))

    def processes(self):
        """Returns the command and the variables of each of this job's living processes, by id."""
        found = {}
        for process in Path("/proc").glob("[0-9]*"):
            try:
                pairs = (process / "environ").read_bytes().split(b"\0")
                variables = dict(pair.split(b"=", 1) for pair in pairs if b"=" in pair)
                if variables.get(b"TEST_JOB") == bytes(self.folder):
                    found[int(process.name)] = (process / "cmdline").read_bytes().split(b"\0"), variables
            except OSError:
                continue
        return found

    def agents(self, helper="agent"):
        """Returns the process ids of this job's agents or proxies, by rank."""
        ranks = (b"OMPI_COMM_WORLD_RANK", b"RANK", b"PMI_RANK", b"SLURM_PROCID")
        return {
            next((int(variables[name]) for name in ranks if name in variables), 0): process
            for process, (command, variables) in self.processes().items()
            if command[0].endswith(f"tracegather-{helper}".encode())
        }

    def await_end(self):
        wait_until(lambda: not self.processes(), "the end of the job's processes")

    def kill_outright(self):
        """Kills all of the job's processes at one instant and with no warning, as a batch system does."""
        processes = self.processes()
        for number in (signal.SIGSTOP, signal.SIGKILL):
            for process in processes:
                with suppress(ProcessLookupError):
                    os.kill(process, number)
        self.await_end()
