"""The alerts of real jobs, with a fault planted while they run."""

import json
import re
import shlex
import shutil
import subprocess
import time

import pytest
import torch_jobs
from harness import PROMTOOL, ROOT, messages, script, traced, wait_until
from monitored_jobs import MONITOR, alerts, await_alert, finish, start
from planted import bound, busy_processes, share_cores

STEP = "step work load 20 {} allreduce"
HEALTHY = STEP.format("")


def culprits(alert):
    return [(finding["ranks"], finding["cause"], finding["mechanism"]) for finding in alert["findings"]]


def metrics(job):
    lines = (job.folder / "job.prom").read_text().splitlines()
    pairs = (
        re.sub(r'trace="[^"]*",?|,host="[^"]*"', "", line).rsplit(" ", 1) for line in lines if line[0] != "#"
    )
    return {name.removeprefix("tracegather_").removesuffix("{}"): float(value) for name, value in pairs}


@pytest.mark.alone
def test_a_slowdown_is_told_once_everywhere_and_so_is_its_end(job):
    slow = STEP.format("on 1 [ work extra 4 ]")
    text = f"init repeat 100 [ {HEALTHY} ] all-until cured [ {slow} ] all-until go [ {HEALTHY} ] finalize"
    process = start(job, script(text), "--metrics job.prom", ranks=3)
    alert = await_alert(job)
    assert (alert["kind"], alert["since_step"], alert["ranks"], alert["window"]) == ("slowdown", 100, [1], 0)
    assert culprits(alert) == [([1], "extra", "blocked")]
    assert alert["slowdown"] == pytest.approx(0.2, abs=0.03)
    assert (alert["findings"][0]["since_step"], len(alert["findings"][0]["hosts"])) == (100, 1)
    assert job.info()["alerts"] == [alert]
    wait_until(lambda: metrics(job)["slow"], "the metrics")
    assert [metrics(job)[f'straggler{{rank="{rank}"}}'] for rank in range(3)] == [0, 1, 0]
    (job.folder / "cured").touch()
    recovery = await_alert(job, 2)
    assert (recovery["kind"], recovery["ranks"], recovery["findings"]) == ("recovery", [1], [])

    said = messages(finish(job, process))
    assert said == [
        f"tracegather: alert: {alert['message']}",
        f"tracegather: recovery: {recovery['message']}",
    ]
    assert alert["message"].startswith("Since step 100, steps take ") and "Rank 1 " in alert["message"]
    assert job.info()["alerts"] == alerts(job) == [alert, recovery]
    ((first, last),) = job.windows()
    loads = [event.rank for event in job.chrome().own() if event.name == "load"]
    assert first >= 100 and sorted(loads) == sorted([0, 1, 2] * (last - first + 1))
    final = metrics(job)
    assert (final["running"], final["windows_total"], final['alerts_total{kind="slowdown"}']) == (0, 1, 1)
    assert job.files() == ["alerts.jsonl", "cured", "go", "job.prom", "trace.h5"]


@pytest.mark.alone
def test_a_slight_slowdown_does_not_hide_a_grave_one_on_the_same_rank(job):
    slight, grave = STEP.format("on 1 [ work extra 4 ]"), STEP.format("on 1 [ work extra 4 work read 30 ]")
    text = f"init repeat 100 [ {HEALTHY} ] all-until worse [ {slight} ] all-until go [ {grave} ] finalize"
    process = start(job, script(text), ranks=2)
    first = await_alert(job)
    (job.folder / "worse").touch()
    second = await_alert(job, 2)
    finish(job, process)
    assert [culprits(alert) for alert in alerts(job)] == [
        [([1], "extra", "blocked")],
        [([1], "read", "blocked")],
    ]
    assert second["since_step"] >= first["step"]


@pytest.mark.alone
def test_a_slowdown_of_all_ranks_names_none(job):
    text = f"init repeat 250 [ {HEALTHY} ] all-until go [ {STEP.format('sleep 10')} ] finalize"
    process = start(job, script(text), ranks=2)
    alert = await_alert(job)
    finish(job, process)
    assert (alert["kind"], alert["since_step"], alert["ranks"], alert["findings"]) == (
        "slowdown",
        250,
        [],
        [],
    )
    assert alert["slowdown"] == pytest.approx(0.5, abs=0.05)


@pytest.mark.alone
def test_a_pause_within_a_slowdowns_window_is_not_blamed(job):
    slow = "on 1 [ work extra 6 ]"
    cycle = f"repeat 60 [ {STEP.format(slow)} ] {STEP.format(f'{slow} on 0 [ work report 300 ]')}"
    process = start(job, script(f"init repeat 100 [ {HEALTHY} ] all-until go [ {cycle} ] finalize"), ranks=2)
    alert = await_alert(job)
    finish(job, process)
    assert (alert["since_step"], alert["ranks"], culprits(alert)) == (100, [1], [([1], "extra", "blocked")])


@pytest.mark.alone
def test_regular_pauses_of_a_job_without_steps_are_learnt(job):
    cycle = "repeat 60 [ sleep 20 allreduce ] on 0 [ work write 600 ] allreduce"
    result = job.run(
        script(f"init repeat 3 [ {cycle} ] repeat 100 [ sleep 20 allreduce ] finalize"), MONITOR, 2
    )
    (note,) = messages(result)
    assert note.startswith("tracegather: note: The job stood still") and alerts(job) == []


def stalled(name="hiccup", rank=1):
    stall = STEP.format(f"on {rank} [ work {shlex.quote(name)} 1000 ]")
    return script(f"init repeat 40 [ {HEALTHY} ] {stall} all-until go [ {HEALTHY} ] finalize")


def await_stall(job):
    """A busy machine may stall the job by itself, too."""
    return wait_until(lambda: [alert for alert in alerts(job) if alert["since_step"] == 40], "the alert")[0]


def test_a_stall_is_saved_from_the_ring_with_its_stacks(job):
    process = start(job, stalled(), ranks=2)
    alert = await_stall(job)
    finish(job, process)
    assert (alert["kind"], culprits(alert)) == ("stall", [([1], "hiccup", "blocked")])
    finding = job.stragglers(f"--windows {alert['window']}")["findings"][0]
    assert (finding["ranks"], finding["steps"][0], finding["function"]) == ([1], 40, "pause_for")


def test_a_window_that_has_left_the_ring_is_counted_and_the_summaries_are_judged(job):
    busy = "step repeat 300 [ push tiny pop ] sleep 20 {} allreduce"
    stall = busy.format("on 1 [ work hiccup 1000 ]")
    text = f"init repeat 40 [ {busy.format('')} ] {stall} all-until go [ {busy.format('')} ] finalize"
    process = start(job, script(text), "--spool-limit 1M", ranks=2)
    alert = await_stall(job)
    finish(job, process)
    assert [finding[:2] for finding in culprits(alert)] == [([1], "hiccup")]
    assert "a window had left the ring" in job.tool("info trace.h5").stdout


@pytest.mark.promtool
def test_names_reach_the_hook_only_as_json_and_the_metrics_only_as_labels(job):
    name, trace = "$(touch hit) `touch hit` \"'\\ \x1b[31m", 'a "b"\\\n.h5'
    process = start(job, stalled(name), f"--metrics job.prom -o {shlex.quote(trace)}", ranks=2)
    alert = await_stall(job)
    result = finish(job, process)
    assert (alert["findings"][0]["cause"], alert["trace"]) == (name, str(job.folder / trace))
    assert "hit" not in job.files() and "\x1b" not in result.stderr
    with (job.folder / "job.prom").open() as page:
        check = subprocess.run([PROMTOOL, "check", "metrics"], stdin=page, capture_output=True, text=True)
    assert (check.returncode, check.stdout + check.stderr) == (0, "")


@pytest.mark.parametrize(
    ("hook", "complaint"),
    [
        ("echo out; echo no mail >&2; exit 3", "failed with status 3: no mail"),
        ("sleep 600 & sleep 600", "was killed after"),
    ],
)
def test_a_hook_that_fails_or_hangs_leaves_the_job_alone(job, hook, complaint):
    options = f"--capture monitor --on-alert {shlex.quote(f'cat >> alerts.jsonl; {hook}')}"
    process = job.start(traced(stalled(), options, 2))
    await_stall(job)
    result = finish(job, process)
    assert result.stdout == "" and f"tracegather: rank 0: --on-alert's command {complaint}" in result.stderr
    job.await_end()


def test_a_hang_is_diagnosed_while_it_lasts(job):
    stuck = STEP.format("on 2 [ push read await free pop ]")
    text = f"init repeat 20 [ {HEALTHY} ] {stuck} all-until go [ {HEALTHY} ] finalize"
    process = start(job, script(text), "--hang-timeout 2", ranks=3)
    alert = wait_until(lambda: [alert for alert in alerts(job) if alert["step"] == 20], "the alert")[0]
    assert (alert["kind"], alert["ranks"]) == ("hang", [2])
    asked = json.loads(job.tool("hang trace.h5 --json").stdout)
    assert alert["hang"]["culprits"] == asked["culprits"] == [2] and alert["hang"].keys() == asked.keys()
    assert "MPI_Allreduce" in alert["message"] and alert in job.info()["alerts"]
    (job.folder / "free").touch()
    recovery = await_alert(job, alerts(job).index(alert) + 2)
    assert (recovery["kind"], recovery["ranks"], recovery["since_step"]) == ("recovery", [2], 20)
    finish(job, process)


def is_of_a_busy_core(alert):
    return [(ranks, mechanism) for ranks, _, mechanism in culprits(alert)[:1]] == [([1], "cpu_contention")]


def alert_of_a_busy_core(job, process):
    """These jobs compute, so a virtual machine's host may slow a core by itself, and that is told too."""
    page = job.folder / "job.prom"
    wait_until(lambda: page.exists() and "slowdown_ratio" in metrics(job), "the job's pace", 120)
    time.sleep(5)
    with busy_processes(1, share_cores(2)[1]):
        planted = time.time()
        wait_until(
            lambda: any(is_of_a_busy_core(alert) and alert["time"] > planted for alert in alerts(job)),
            "the alert",
        )
        time.sleep(time.time() - planted)
        told = alerts(job)
        finish(job, process)
    *_, alert = filter(is_of_a_busy_core, told)
    assert (alert["kind"], alert["ranks"]) == ("slowdown", [1])
    assert alert["since_time"] == pytest.approx(planted, abs=3)
    assert all((other["since_time"] or 0) < planted - 0.5 for other in told if other is not alert), told
    return alert


@pytest.mark.alone
@torch_jobs.pytestmark
def test_ddp_under_torchrun_with_a_busy_process_on_a_ranks_core(job):
    torch_jobs.set_up_for_torch(job).environment.pop("PYTHONPATH")
    command = [*torch_jobs.TORCHRUN, "--nproc-per-node", 2, ROOT / "tests/programs/steady_ddp.py"]
    alert = alert_of_a_busy_core(job, start(job, command, "--metrics job.prom"))
    assert 0 < alert["since_step"] < alert["step"]


@pytest.mark.alone
def test_lammps_with_a_busy_process_on_a_ranks_core(job):
    lammps = shutil.which("lmp") or pytest.skip("lmp is not installed")
    endless = "variable ends equal is_file(go)\nfix stop all halt 50 v_ends > 0 error continue\nrun 1000000"
    (job.folder / "in.lmp").write_text(re.sub(r"run +100", endless, (ROOT / "docs/slab.lmp").read_text()))
    command = [lammps, "-in", "in.lmp", "-var", "balanced", "yes", "-log", "none", "-screen", "none"]
    process = job.start(
        bound(traced(command, f"{MONITOR} --metrics job.prom"), share_cores(2)), OMP_NUM_THREADS=1
    )
    alert = alert_of_a_busy_core(job, process)
    assert (alert["step"], alert["since_step"]) == (None, None) and alert["since_time"] < alert["time"]
