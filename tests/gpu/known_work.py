"""What a trace of known_work.cu must hold. The test suite applies the same checks to the doubles."""

from collections import Counter

SCHEDULE = ["--step-range", "step", "--wait", "1", "--warmup", "1", "--active", "2"]
RECORDED_STEPS = [2, 3, 6, 7, 10, 11]
IN_EACH_STEP = {
    ("Memcpy HtoD", 1 << 20): 1,
    ("Memset", 4096): 1,
    ("void shaped<250>(float*)", None): 1,
    ("Memcpy DtoH", 256): 1,
    ("in_graph()", None): 3,
    ("from_thread()", None): 1,
    ("spin(long)", None): 1,
}


def gpu_work(events):
    return [event for event in events if event.get("cat") in ("kernel", "gpu_memcpy", "gpu_memset")]


def check_work(events, steps):
    """Checks the events of `steps` steps, whether or not they carry step numbers."""
    work = gpu_work(events)
    found = Counter((event["name"], event["args"].get("bytes")) for event in work)
    assert found == {key: count * steps for key, count in IN_EACH_STEP.items()}, found
    for event in work:
        args = event["args"]
        if event["name"] == "spin(long)":
            assert 4950 <= event["dur"] <= 5250, event
        if "shaped" in event["name"]:
            assert (args["grid"], args["block"]) == ([4, 3, 2], [128, 2, 1]), event
            # The compiler may round the 1000 static bytes up.
            assert 1024 <= args["shared memory"] <= 1040 and args["registers per thread"] > 0, event
        assert ("graph id" in args) == (event["name"] == "in_graph()"), event


def check_windows(events):
    check_work(events, len(RECORDED_STEPS))
    work = gpu_work(events)
    by_step = Counter(event["args"]["step"] for event in work)
    assert by_step == dict.fromkeys(RECORDED_STEPS, sum(IN_EACH_STEP.values())), by_step

    calls = {
        e["args"].get("correlation"): e for e in events if e.get("cat") in ("cuda_runtime", "cuda_driver")
    }
    for event in work:
        # The GPU's clock is interpolated onto the host's, to within some microseconds.
        assert -50 <= event["ts"] - calls[event["args"]["correlation"]]["ts"] <= 1e6, event

    tails = [
        event for event in events if event.get("cat") == "gpu_user_annotation" and event["name"] == "tail"
    ]
    spins = [event for event in work if event["name"] == "spin(long)"]
    assert sorted((e["ts"], e["dur"]) for e in tails) == sorted((e["ts"], e["dur"]) for e in spins)
