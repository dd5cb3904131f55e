"""The HTML report, in a real browser."""

import html
import json
import re
import shutil

import pytest
from harness import PROGRAMS
from importing import run_import, save
from mpi_traces import load_calls, ring, share_a_clock
from profiles import host, kernel, launch, load
from sampled_jobs import EXP, FORCE, MAIN, RUNNING, Place, simulate, write
from training import Step, record, slow_loader, train

needs_browser = pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")

# Runs after the page's own script, as a user who points at things and zooms.
PROBE = """<script>
const colours = (canvas) =>
  new Set(new Uint32Array(canvas.getContext((
"2d"
)).getImageData(0, 0, canvas.width, canvas.height).data.buffer));
const tips = {};
for (const canvas of document.querySelectorAll("POINTED_AT")) {
  const { left, top, width, height } = canvas.getBoundingClientRect(), seen = new Set();
  for (let x = 0; x < width; x += width / 40)
    for (let y = 0; y < height; y += 4) {
      canvas.dispatchEvent(new MouseEvent("mousemove", { clientX: left + x, clientY: top + y }));
      seen.add(byId("tip").textContent);
    }
  tips[canvas.id] = [...seen];
}
const whole = byId("worst").toDataURL();
byId("in").click();
const zooms = byId("worst").toDataURL() !== whole;
byId("whole").click();
const shadings = [...document.querySelectorAll("button[id^=by-]")].map((button) => {
  button.click();
  return [byId("traffic-key").textContent.trim(), byId("traffic").toDataURL()];
});
// For each flame graph: its boxes at first, after a click on the marked one, and after one on the root.
const flames = [...document.querySelectorAll(".flames canvas")].map((canvas) => {
  const { left, top, width, height } = canvas.getBoundingClientRect();
  const point = (type, x, y) =>
    canvas.dispatchEvent(new MouseEvent(type, { clientX: left + x, clientY: top + y }));
  const scan = () => {
    const boxes = {}, pixels = canvas.getContext("2d").getImageData(0, 0, canvas.width, height).data;
    for (let y = 3; y < height; y += FlameGraph.PITCH)
      for (let x = 4; x < width; x += 8) {
        point("mousemove", x, y + 2);
        const at = 4 * (y * canvas.width + x);
        const box = (boxes[byId("tip").textContent.split("\\n")[0]] ??= { x, y, width: 0 });
        box.width += 8 / width;
        if (x !== box.x + 8) continue;
        box.redness = pixels[at] - pixels[at + 2];
        box.isMarked = pixels[at - 8 * canvas.width] < 64;
      }
    delete boxes[""];
    return boxes;
  };
  const before = scan(), { x, y } = Object.values(before).find((box) => box.isMarked) ?? { x: 4, y: 3 };
  point("click", x, y + 2);
  const zoomed = scan();
  point("click", 4, 5);
  return { before, zoomed, after: scan() };
});
const found = {
  flames,
  keys: shadings.map(([key]) => key),
  shadings: new Set(shadings.map(([, picture]) => picture)).size,
  tips,
  zooms: zooms && byId("worst").toDataURL() === whole,
  colours: [...document.querySelectorAll("canvas")].map((canvas) => colours(canvas).size),
  headline: document.querySelector("h1").textContent,
  worst: byId("worst-title").textContent,
  text: document.body.innerText,
  foreign: document.querySelectorAll("img, svg, iframe, a").length + (window.ran ? 1 : 0),
  requests: performance.getEntriesByType("resource").length,
  height: document.body.scrollHeight,
  overflows: document.documentElement.scrollWidth > innerWidth,
};
document.body.innerHTML = "<pre id=found></pre>";
byId("found").textContent = JSON.stringify(found);
</script>"""


def look(job, options="", charts=5, pointed_at="canvas"):
    job.tool(f"report trace.h5 -o report.html {options}")
    probed = job.folder.parent / "probed.html"
    probed.write_text((job.folder / "report.html").read_text() + PROBE.replace("POINTED_AT", pointed_at))
    flags = ["--headless", "--no-sandbox", "--disable-gpu", "--window-size=1280,900", "--dump-dom"]
    profile = f"--user-data-dir={job.folder.parent / 'browser'}"
    page = job.execute(["chromium", *flags, "--disable-background-networking", profile, probed.as_uri()])
    found = json.loads(html.unescape(re.search(r'<pre id="found">(.*?)</pre>', page.stdout, re.DOTALL)[1]))
    assert (found["foreign"], found["requests"], found["overflows"], found["zooms"]) == (0, 0, False, True)
    assert len(found["colours"]) == charts and min(found["colours"]) > 3
    return found


@needs_browser
@pytest.mark.parametrize("options", ["", "--memory 30K"])
def test_the_page_tells_and_draws_the_verdict(job, options):
    train(job, lambda rank, step: Step(load=20000 + 500 * (step == 17)) if rank == 2 else Step(), steps=24)
    page = look(job, options)
    assert page["headline"] == "Rank 2 spends 15.0 ms more in data_load in every step."
    assert page["worst"] == "The worst step: number 17, of 42.5 ms"
    assert "data_load\n20.5 ms, host" in {tip.lower()[:23] for tip in page["tips"]["worst"]}
    assert "No event was dropped." in page["text"] and "Clocks were" in page["text"]


@needs_browser
def test_the_page_shows_the_onset_the_gaps_and_the_efficiencies(job):
    """Start-up makes step 0 the longest, and steps 10 to 13 are not recorded."""

    def plan(rank, step):
        return Step(
            load=5000 + 90000 * (step == 0) + (15000 + 100 * (step == 17)) * (rank == 1 and step >= 14)
        )

    for rank, events in enumerate(record(4, 20, plan)):
        for window, (first, end) in enumerate([(0, 10), (14, 20)]):
            part = events[7 * first : 7 * end]
            save(job, f"in/rank{rank}.{window}.json", part, distributedInfo={"rank": rank, "world_size": 4})
    run_import(job)
    page = look(job)
    assert page["worst"] == "The worst step: number 17, of 42.1 ms"
    assert {"step 9: 27 ms", "step 14: 42 ms\nthe delay begins here"} <= set(page["tips"]["lengths"])
    assert "Dashed lines mark time that was not recorded." in page["text"]
    assert re.search(r"Load balance\s+100%", page["text"])


@needs_browser
def test_names_stay_text(job):
    name = "</script><img src=x onerror='window.ran=1'> %3C &amp; $ \"é\""
    train(job, lambda rank, _: Step(load=20000 if rank == 2 else 5000, loader=name), host_of=lambda _: "<a>")
    page = look(job)
    assert page["headline"] == f"Rank 2 spends 15.0 ms more in {name} in every step."
    assert name in {tip.split("\n")[0] for tip in page["tips"]["worst"]}


@needs_browser
def test_a_thousand_ranks_fit_on_a_short_page(job):
    job.execute([PROGRAMS / "large-job", 1024, 3, "trace.h5"])
    page = look(job)
    assert page["headline"].startswith("Rank 682 spends 15.") and page["height"] < 2000
    assert any("682" in tip for tip in page["tips"]["heat"])
    assert (job.folder / "report.html").stat().st_size < 1_000_000
    data = re.search(r'id="data"[^>]*>(.*?)</script>', (job.folder / "report.html").read_text(), re.S)
    pairs = json.loads(data[1])["pairs"]
    assert len(pairs) == 20000 and pairs == sorted(pairs, key=lambda pair: (-pair[2], pair[0], pair[1]))
    assert sorted(pair[:2] for pair in pairs[:1023]) == [[rank, 682] for rank in range(1024) if rank != 682]


@needs_browser
def test_the_flame_graph_shows_where_the_straggler_differs(job):
    name = "</script><img src=x onerror='window.ran=1'> %3C"
    odd = (*MAIN, Place(0x900, name))

    def work(rank):
        late = rank == 1
        return [(FORCE, RUNNING, 26 if late else 4), (EXP, RUNNING, 6), (odd, RUNNING, 8 if late else 12)]

    write(job, simulate(work, steps=20))
    page = look(job, charts=6, pointed_at=".flames canvas")
    assert "The stacks of rank 1, against its peers" in page["text"]
    assert {
        "force (pair.c)\nlate rank: 640 ms\na peer: 200 ms\n440 ms more",
        "exp\nlate rank: 120 ms\na peer: 120 ms\nthe same",
        f"{name}\nlate rank: 160 ms\na peer: 240 ms\n80 ms less",
    } <= set(page["tips"]["flames-0"])
    ((before, zoomed, after),) = [graph.values() for graph in page["flames"]]
    force, exp, other = (before[title] for title in ("force (pair.c)", "exp", name))
    assert [box["width"] for box in (force, exp, other)] == pytest.approx([0.8, 0.15, 0.2], abs=0.01)
    assert force["redness"] > exp["redness"] == 0 > other["redness"]
    assert [title for title, box in before.items() if box.get("isMarked")] == ["force (pair.c)"]
    assert name not in zoomed and zoomed["force (pair.c)"]["width"] == pytest.approx(1, abs=0.01)
    assert after == before


def test_a_flame_graph_keeps_its_widest_nodes(job):
    ranks = simulate(steps=20)
    for number in range(1500):
        ranks[1].sample(
            40 + number / 100, (*MAIN, Place(number, f"f{number}")), weight=15 + number / 1e5, step=1
        )
    write(job, ranks)
    (graph,) = page_data(job)["flames"]
    names = [node[1] for node in graph["nodes"]]
    assert len(names) == 1000 and "f1499" in names and "f0" not in names


def page_data(job, options=""):
    job.tool(f"report trace.h5 -o report.html {options}")
    page = (job.folder / "report.html").read_text()
    return json.loads(re.search(r'id="data"[^>]*>(.*?)</script>', page, re.S)[1])


@needs_browser
def test_the_matrix_shows_who_sends_how_much_to_whom(job):
    name = "</script><img src=x>"
    load_calls(job, ring(3), host_of=lambda rank: name if rank == 2 else "a")
    share_a_clock(job)
    page = look(job, charts=6)
    assert set(page["tips"]["traffic"]) == {
        "",
        "rank 0 on a to rank 1 on a\n1000 B\n1 message\n0.1 GB/s",
        f"rank 1 on a to rank 2 on {name}\n2.0 KiB\n1 message\n0.2 GB/s",
        f"rank 2 on {name} to rank 0 on a\n2.9 KiB\n1 message\n0.3 GB/s",
    }
    assert page["keys"] == ["Darkest: 2.9 KiB.", "Darkest: 1 message.", "Darkest: 0.3 GB/s."]
    assert page["shadings"] > 1 and "transfers: 3, with 5.9 KiB in all." in page["text"]


@needs_browser
def test_the_matrix_of_many_ranks_is_binned(job):
    load_calls(job, ring(1000))
    page, traffic = look(job, charts=6), page_data(job)["traffic"]
    assert (traffic["each"], traffic["bins"], len(traffic["cells"])) == (16, 63, 2 * 63)
    assert sum(cell[3] for cell in traffic["cells"]) == 1000 * sum(range(1001))
    bins = [f"ranks {first}-{min(first + 15, 999)}" for first in range(0, 1000, 16)]
    cells = {(f"{own} to {own}", "15 messages") for own in bins[:-1]} | {
        (f"{bins[-1]} to {bins[-1]}", "7 messages")
    }
    cells |= {(f"{bins[i - 1]} to {bins[i]}", "1 message") for i in range(len(bins))}
    pointed_at = {tuple(tip.split("\n")[::2]) for tip in page["tips"]["traffic"] if tip}
    assert len(pointed_at) > 40 and pointed_at <= cells
    assert "Grey: no message could be timed." in page["keys"][2] and page["height"] < 2500


def test_the_matrix_follows_the_selection_and_not_the_sections(job):
    job.run([PROGRAMS / "traffic", "ring"], "--step-range step", ranks=3)
    whole = page_data(job)["traffic"]["cells"]
    assert [cell[:4] for cell in whole if cell[3]] == [
        [r, (r + 1) % 3, 12, 12000 * (r + 1)] for r in range(3)
    ]
    assert job.stragglers("--memory 30K")["sections"] > 1
    assert page_data(job, "--memory 30K")["traffic"]["cells"] == whole
    chosen = page_data(job, "--ranks 1 --steps 2:7")["traffic"]["cells"]
    assert [cell[:4] for cell in chosen] == [[0, 1, 5, 5000], [1, 0, 5, 0], [1, 2, 5, 10000], [2, 1, 5, 0]]


def test_the_page_refers_to_nothing_and_never_replaces_the_trace(job):
    train(job, slow_loader)
    job.tool("report trace.h5 -o report.html")
    assert not re.search(r"https?:|src=|href=|url\(|@import", (job.folder / "report.html").read_text())
    job.tool("report trace.h5 -o trace.h5", status=2)
    assert job.info()["complete"]


def waits_to_start(job):
    """Returns when each of rank 0's waits to start began, by its end, in nanoseconds of the worst step."""
    worst = page_data(job)["worst"]
    spans = [span for lane in worst["lanes"] if lane["rank"] == 0 for span in lane["spans"]]
    return {end: begin for begin, end, name in spans if worst["names"][name][0] == "(waiting to start)"}


@pytest.mark.parametrize(("last_end", "ready"), [(390, 390), (900, 200)])
def test_a_kernel_waits_for_overlapping_work_only_once_all_of_it_has_ended(job, last_end, ready):
    events = [host("ProfilerStep#0", 0, 1000), launch(1, 0), launch(2, 5), launch(3, 10)]
    events += [kernel("subtask", 1, 20 + i, end - 20 - i, 20) for i, end in enumerate((300, last_end, 50))]
    events += [kernel("first", 2, 100, 100), kernel("second", 3, 400, 100)]
    load(job, events, events)
    assert waits_to_start(job)[400_000] == ready * 1000
