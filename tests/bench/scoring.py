"""Holds a verdict of `tracegather stragglers --json` to the truth that `generated-jobs` printed."""

GAIN_TOLERANCE = 0.05
ONSET_TOLERANCE = 1
MIN_MOVING_RANKS = 3


def is_healthy(job: dict) -> bool:
    return job["checked_gain"] is None


def lost_ns(told: dict) -> int:
    """Returns the waiting that is neither charged to a rank nor admitted to be unexplained."""
    return abs(told["wait_ns"] - told["unexplained_ns"] - sum(rank["caused_ns"] for rank in told["ranks"]))


def right_verdicts(job: dict) -> list[str]:
    if is_healthy(job):
        return ["none"]
    if job["shape"] in ("graded", "moving"):
        return ["imbalance"]
    lone_pipeline = job["layout"].get("replicas") == 1
    heavy_stage = lone_pipeline and any(cause["kind"] == "slowdown" for cause in job["causes"])
    if job["shape"] == "slow half" or heavy_stage:
        return ["straggler", "imbalance"]
    return ["straggler"]


def link_mistake(job: dict, findings: list[dict]) -> str | None:
    cause = job["causes"][0]
    sender, receiver = cause["ranks"]
    right = [{"from": sender, "to": receiver}]
    if cause["both_ways"]:
        right.append({"from": receiver, "to": sender})
    link = findings[0].get("link")
    return None if link in right else f"the link is {link}, not {right[0]}"


def ranks_mistake(job: dict, findings: list[dict]) -> str | None:
    if job["shape"] == "slow link":
        return link_mistake(job, findings)
    named = {rank for finding in findings for rank in finding["ranks"]}
    planted = [rank for cause in job["causes"] for rank in cause["ranks"]]
    if job["shape"] == "graded":
        heavier_half = planted[: (job["ranks"] + 1) // 2]
        right = planted[0] in named and named <= set(heavier_half)
    elif job["shape"] == "moving":
        right = len(named) >= MIN_MOVING_RANKS and named <= set(planted)
    else:
        right = named == set(planted)
    return None if right else f"the ranks are {sorted(named)}"


def cause_mistake(job: dict, findings: list[dict]) -> str | None:
    if job["shape"] == "spread":
        return None if len(findings) == 1 else f"one cause has {len(findings)} findings"
    if job["shape"] == "two causes":
        named = [(finding["ranks"], finding["cause"]) for finding in findings]
        missed = [cause for cause in job["causes"] if (cause["ranks"], cause["cause"]) not in named]
        return f"no finding has {missed[0]['cause']} on {missed[0]['ranks']}" if missed else None
    planted, named = job["causes"][0]["cause"], findings[0]["cause"]
    return None if planted in (None, named) else f"the cause is {named}, not {planted}"


def onset_mistake(job: dict, findings: list[dict]) -> str | None:
    if job["since_step"] is None or not job["marks_steps"]:
        return None
    step = findings[0].get("since_step")
    if step is not None and abs(step - job["since_step"]) <= ONSET_TOLERANCE:
        return None
    return f"since_step is {step}, not {job['since_step']}"


def gain_key(job: dict) -> str:
    return "gain_of_all" if job["shape"] == "two causes" else job["checked_gain"]


def gain_error(job: dict, told: dict) -> float | None:
    """Returns the told gain less the true one, or None if there is none to compare."""
    if is_healthy(job) or not told["findings"]:
        return None
    key = gain_key(job)
    gain = told.get(key, told["findings"][0].get(key))
    return None if gain is None else gain - job[job["checked_gain"]]


def gain_mistake(job: dict, told: dict) -> str | None:
    error = gain_error(job, told)
    if error is None:
        return f"{gain_key(job)} is missing"
    return None if abs(error) <= GAIN_TOLERANCE else f"{gain_key(job)} is off by {100 * error:+.1f} points"


def mistakes(job: dict, told: dict) -> dict[str, str]:
    """Returns what is wrong, by the check that it fails. A right verdict has no mistakes."""
    found = {}
    if told["verdict"] not in right_verdicts(job):
        found["verdict"] = f"the verdict is {told['verdict']}, not {' or '.join(right_verdicts(job))}"
    if not is_healthy(job) and not told["findings"]:
        found["ranks"] = "there is no finding"
    elif not is_healthy(job):
        found["ranks"] = ranks_mistake(job, told["findings"])
        found["cause"] = cause_mistake(job, told["findings"])
        found["onset"] = onset_mistake(job, told["findings"])
        found["gain"] = gain_mistake(job, told)
    if lost_ns(told):
        found["sums"] = f"{lost_ns(told)} ns of waiting are not accounted for"
    if told["unmatched"] or told["replay"]["clock_violations"]:
        found["trace"] = (
            f"{told['unmatched']} unmatched, {told['replay']['clock_violations']} clock violations"
        )
    return {check: text for check, text in found.items() if text}
