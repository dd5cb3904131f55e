"""Files as Kineto breaks them, as editors save them, and as crashes leave them."""

import gzip
import json
import random

import pytest
from importing import matching, named, run_import, save, save_ranks, stored
from profiles import DATA, EPOCH, collective, host, kernel, launch, needs_samples

EVENTS = [
    host("ProfilerStep#1", 0, 1000),
    host("NAME", 10, 300, note="VALUE"),
    launch(1, 20),
    kernel("é", 1, 100, 200),
]
TEXT = json.dumps({"traceEvents": EVENTS, "traceName": "t"}, indent=1, ensure_ascii=False)


def imported(job, content):
    save(job, "in/rank0.json", content)
    return run_import(job), stored(job)


@needs_samples
@pytest.mark.parametrize(
    ("case", "name", "warning"),
    [
        ("clean", "forward", None),
        ("bom_crlf", "forward", None),
        ("gzip_named_plain", "forward", None),
        ("markup_name", "=1+1</script><b>x</b>\x1b[2J", None),
        ("raw_quotes", 'load "a\\q"\nb', "repaired"),
        ("not_utf8", None, "not UTF-8"),
        ("zero_times", "forward", "dropped 1 event"),
        ("empty_copy", "forward", "repaired"),
    ],
)
def test_odd_files_read_as_the_clean_one(job, case, name, warning):
    path = DATA / f"odd/{case}.json"
    messages = run_import(job, path).splitlines()[:-1]
    events = stored(job)
    assert [(e.name, e.start - 1000 * EPOCH, e.duration) for e in events if e.kind == "kernel"] == [
        ("gemm", 100_000, 200_000),
        ("relu", 400_000, 100_000),
    ]
    name = (
        name or json.loads(path.read_bytes().decode(errors="replace"), strict=False)["traceEvents"][1]["name"]
    )
    assert events[1].name == name
    assert bool(messages) == bool(warning) and all(str(path) in line for line in messages)
    assert not warning or any(warning in line for line in messages)
    assert (job.info()["dropped"], job.info()["duration_ns"]) == (2 * (case == "zero_times"), 1_000_000)


@needs_samples
def test_other_odd_cases(job):
    for case in ("crossing", "graph_launch"):
        run_import(job, DATA / f"odd/{case}.json")
        assert sum(event.kind == "kernel" for event in stored(job)) == 3
    assert "cut_short.json: warning: cut short at byte 866" in run_import(job, DATA / "odd/cut_short.json")
    assert [event.name for event in stored(job) if event.kind == "kernel"] == ["gemm"]
    assert not job.info()["complete"] and "cut short" in job.tool("info trace.h5").stdout
    assert "config.json: skipped" in run_import(job, DATA / "odd/stray_files")
    assert (job.info()["ranks"], matching(job)) == ([0, 1, 2], (6, 0))
    messages = run_import(job, DATA / "odd/same_rank_twice", 1)
    assert "a.json" in messages and "b.json" in messages and job.files() == []


@pytest.mark.parametrize(
    "content",
    [
        TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
        TEXT.replace("\n ", "\r\t").replace('":', '"\t:').encode() + b"\n\n",
        TEXT.encode("utf-16"),
        b"\xfe\xff" + TEXT.encode("utf-16-be"),
        gzip.compress(TEXT.encode("utf-16-le")),
        gzip.compress(TEXT[:99].encode()) + gzip.compress(TEXT[99:].encode()) + bytes(600),
        json.dumps(json.loads(TEXT), sort_keys=True, separators=(",", ":")).encode(),
        TEXT.replace('"NAME"', " " * 300_000 + '"NAME"' + " " * 300_000).encode(),
    ],
    ids=range(8),
)
def test_files_as_editors_save_them(job, content):
    expected = imported(job, TEXT.encode())
    assert imported(job, content) == expected and "warning" not in expected[0]


def test_valid_json_is_never_repaired(job):
    chance = random.Random(0)
    pieces = ['"', "\\", '", "', '": ', "}", "]", ",", "\n", " ", "é", "😀", '"ph": ', "x" * 300]

    def text():
        return "".join(chance.choices(pieces, k=chance.randrange(6)))

    def value(depth):
        kinds = [
            text,
            text,
            chance.random,
            lambda: chance.getrandbits(64) - 2**20,
            lambda: chance.random() < 0.5,
        ]
        if depth:
            kinds += [
                lambda: [value(depth - 1) for _ in range(chance.randrange(4))],
                lambda: {text(): value(depth - 1)},
            ]
        return chance.choice(kinds)()

    events = [host(text(), i, 1) | {"args": {text(): value(3) for _ in range(3)}} for i in range(5000)]
    rows = [
        json.dumps(e, ensure_ascii=chance.random() < 0.5, indent=chance.choice([None, 1])) for e in events
    ]
    messages, read = imported(job, f"[{','.join(rows)}]".encode())
    assert [(e.name, e.args) for e in read] == [(e["name"], e["args"]) for e in events]
    assert "warning" not in messages


def test_text_that_kineto_did_not_escape(job):
    texts = [
        'say "hi"',
        '"',
        'a", "b',
        'f("a", "b")',
        '{"k": "v", "pid": [1, "x"]}',
        "C:\\new\\dir\\",
        'File "x.py", line 3\n\tf()',
        '5" disk',
        'x"}',
        'x": 1',
    ]
    rows = [
        json.dumps(host("NAME", i, 1, note="NAME", last=1)).replace("NAME", text)
        for i, text in enumerate(texts * 150)
    ]
    messages, events = imported(job, ('{"traceEvents": [' + ",\n".join(rows) + "]}").encode())
    assert [(e.name, e.args) for e in events] == [(text, {"note": text, "last": 1}) for text in texts * 150]
    assert "and 2999 more" in messages


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("", None),
        ("default_pg", "default_pg"),
        ("-inf", float("-inf")),
        ("[nan, 1,]", ["nan", 1]),
        ('""[0, 1]""', '"[0, 1]"'),
    ],
)
def test_values_that_are_not_json(job, written, value):
    messages, events = imported(job, TEXT.replace('"VALUE"', written).encode())
    assert named(events, "NAME")[0].args == {"note": value} and len(events) == 4
    assert "in/rank0.json: warning: repaired" in messages


def test_a_cut_anywhere_keeps_the_whole_events(job):
    content = TEXT.encode()
    ends = [at + 4 for at in range(len(content)) if content.startswith(b"\n  }", at)]
    for size in [*range(ends[2] - 3, len(content), 11), len(content) - 1]:
        messages, events = imported(job, content[:size] + bytes(5000 * (size % 2)))
        assert len(events) == sum(end <= size for end in ends), size
        assert "cut short at byte" in messages and "incomplete" in messages


def test_a_cut_gzip_file_borrows_the_base_that_it_lost(job):
    events = [collective(i, 1000 * i, 20, [0, 1]) | {"ts": 1000 * i} for i in range(1, 600)]
    content = gzip.compress(json.dumps({"traceEvents": events, "baseTimeNanoseconds": 1000 * EPOCH}).encode())
    save(job, "in/rank0.json", content)
    save(job, "in/rank1.json", content[: len(content) // 2])
    assert "in/rank1.json: warning: cut short at byte" in run_import(job)
    kept = [event.start for event in stored(job) if event.rank == 1]
    assert kept == [1000 * (EPOCH + 1000 * i) for i in range(1, len(kept) + 1)] and 100 < len(kept) < 500
    assert matching(job) == (len(kept), 599 - len(kept))
    assert [window["complete"] for window in job.info()["windows"]] == [False]


def test_an_empty_file_of_a_rank_leaves_the_others_matched(job):
    save_ranks(job, [b"", *[[collective(1, 0, 9, range(3))]] * 2])
    assert "in/rank0.json: warning: cut short at byte 0" in run_import(job)
    assert (job.info()["ranks"], job.info()["complete"], matching(job)) == ([1, 2], False, (1, 0))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"dur": 300', '"dur"@ 300', "a colon was expected"),
        ('"dur": 300', '"dur": 300 @"x": 1', "a comma or } was expected"),
        ('"dur": 300', '"dur": 3x0@', "a time is not a number"),
        ('"dur": 300', "@'dur': 300", "a key in double quotes was expected"),
        (
            '"VALUE"',
            "[" * 508 + "@" + "[" * 1_000_000,
            "values are nested deeper than the limit of 512 levels",
        ),
        ('"VALUE"', '@"' + "x" * (17 << 20) + '"', "a value is longer than the limit of 16 MiB"),
        ('"t"\n}', '"t"\n}@{}', "more text follows the end of the document"),
    ],
    ids=range(7),
)
def test_errors_give_the_file_and_the_byte(job, old, new, cause):
    content = TEXT.replace(old, new).encode()
    save(job, "in/rank0.json", content.replace(b"@", b""))
    offset = content.index(b"@") + (cause == "a colon was expected")
    assert (
        run_import(job, status=1) == f"tracegather: in/rank0.json: cannot be read at byte {offset}: {cause}\n"
    )


def test_values_just_within_the_limits(job):
    name = "x" * (16 << 20)
    events = imported(job, TEXT.replace("NAME", name).replace('"VALUE"', "[" * 508 + "]" * 508).encode())[1]
    assert events[1].name == name and str(events[1].args["note"]) == "[" * 508 + "]" * 508


def test_damaged_gzip_data_is_refused(job):
    content = bytearray(gzip.compress(TEXT.encode()))
    content[-6] ^= 1
    save(job, "in/rank0.json", bytes(content))
    assert "its gzip data is damaged" in run_import(job, status=1)


def test_impossible_times_are_counted_and_names_stay_inert(job):
    lost = [
        {"ts": 0, "dur": EPOCH},
        {"ts": -5},
        {"ts": None},
        {"dur": 18446744073709552},
        {"dur": float("nan")},
        {"ts": 1e30},
    ]
    save(job, "in/\x1b[2J.json", EVENTS + [kernel("lost", 2, 0, 1) | change for change in lost])
    messages = run_import(job)
    assert "in/\\x1b[2J.json: warning: dropped 6 events" in messages and "\x1b" not in messages
    assert (job.info()["events"], job.info()["dropped"], job.info()["duration_ns"]) == (4, 6, 1_000_000)
