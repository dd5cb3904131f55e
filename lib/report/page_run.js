// Draws the whole of a monitored run, from the JSON that page_run.h describes. It uses page.js.

class RunChart {
  static WORK_COLOURS = ["#4e79a7", "#59a14f", "#b07aa1", "#edc948", "#9c755f", "#a0cbe8", "#8cd17d"];
  static TOP = 26;
  static BOTTOM = 200;

  constructor(run) {
    Object.assign(this, { run, row: null, pitch: Math.max(Math.min(Math.floor(224 / run.rows.length), 20), 7) });
    this.fills = run.phases.map(([, kind], index) => (kind === "host" ? RunChart.WORK_COLOURS[index] : colour(kind)));
    const isWork = run.phases.map(([, kind]) => kind === "host" || kind === "unclear");
    this.works = run.rows.map((row) => row.times.map((times) => times && times.reduce((sum, time, phase) => sum + (isWork[phase] ? time : 0), 0)));
    this.least = run.columns.map((_, x) => Math.min(...this.works.map((works) => works[x] ?? Infinity)));
    // One stall must not flatten the rest, so bars are cut off at a few times the usual length.
    const lengths = run.mean.filter(Boolean).map(RunChart.total).sort((a, b) => a - b);
    this.tallest = Math.max(1.15 * Math.min(lengths.at(-1), 4 * lengths[Math.floor(0.9 * (lengths.length - 1))]), 1);
    explainOnHover(byId("run"), (x) => this.describe(this.columnAt(x), this.row));
    explainOnHover(byId("run-ranks"), (x, y) => this.rowAt(y) && this.describe(this.columnAt(x), this.rowAt(y)));
    byId("run-ranks").onclick = (event) => {
      this.row = this.rowAt(event.offsetY) === this.row ? null : this.rowAt(event.offsetY);
      this.draw();
    };
  }

  static total(times) { return times.reduce((a, b) => a + b, 0); }
  static nameRow({ first, last }) { return first === last ? `rank ${first}` : `from ${first}`; }

  get across() { return (byId("run").clientWidth - LEFT) / this.run.columns.length; }
  x(column) { return LEFT + column * this.across; }
  columnAt(x) { return Math.floor((x - LEFT) / this.across); }
  rowAt(y) { return this.run.rows[Math.floor(y / this.pitch)] ?? null; }
  nameNumber(number) { return this.run.unit === "step" ? `${number}` : `${(number * this.run.interval) / 1e9} s`; }

  describe(x, row) {
    const { run } = this, times = (row?.times ?? run.mean)[x];
    if (!times) return null;
    const [first, last, longest] = run.columns[x], areSteps = run.unit === "step";
    const span = areSteps && first === last ? first : `${this.nameNumber(first)} to ${this.nameNumber(areSteps ? last : last + 1)}`;
    return [
      `${row ? `rank ${row.ranks[x]}` : "all ranks"}, ${areSteps ? "step " : ""}${span}: ${duration(RunChart.total(times))}`,
      ...times.flatMap((time, phase) => (time ? `${run.phases[phase][0]}: ${duration(time)}` : [])),
      ...(areSteps ? [`the longest on any rank: ${duration(longest)}`] : []),
      ...run.windows.flatMap(([from, to, number]) => (from <= x && x <= to ? `window ${number}` : [])),
      ...run.alerts.flatMap(([column, , text]) => (column === x ? text : [])),
    ].join("\n");
  }

  drawMarks(pen, width) {
    for (const [first, last] of this.run.windows) box(pen, INK, this.x(first), 19, Math.max((last + 1 - first) * this.across, 3), 4);
    let free = 0;
    for (const [column, kind] of this.run.alerts) {
      const x = this.x(column + 0.5), fill = kind === "recovery" ? colour("gpu") : ALARM, room = pen.measureText(kind).width + 5;
      const left = x + room > width ? x - room - 1 : x + 4;
      box(pen, fill, x - 1, 0, 2, RunChart.BOTTOM);
      if (left >= free) label(pen, kind, left, 8, "left", fill);
      if (left >= free) free = left + room;
    }
  }

  drawPhases() {
    const { run, across } = this, { TOP, BOTTOM } = RunChart, [pen, width] = prepare(byId("run"), BOTTOM + 4);
    const y = (time) => BOTTOM - Math.min(time / this.tallest, 1) * (BOTTOM - TOP), thick = across - (across > 8 ? 1 : -0.5);
    for (const time of [this.tallest / 2, this.tallest]) {
      box(pen, colour("unclear"), LEFT, y(time), width - LEFT, 1);
      label(pen, duration(time), LEFT - 6, y(time), "right");
    }
    label(pen, this.row ? RunChart.nameRow(this.row) : "all ranks", LEFT - 6, 8, "right", INK);
    (this.row?.times ?? run.mean).forEach((times, x) => {
      let sum = 0;
      times?.forEach((time, phase) => {
        box(pen, this.fills[phase], this.x(x), y(sum + time), thick, y(sum) - y(sum + time));
        sum += time;
      });
      if (times && run.unit === "step") box(pen, FAINT, this.x(x), y(run.columns[x][2]), thick, 1);
    });
    this.drawMarks(pen, width);
  }

  drawRanks() {
    const { run, across, pitch } = this, bottom = run.rows.length * pitch, [pen, width] = prepare(byId("run-ranks"), bottom + AXIS);
    run.rows.forEach((row, y) => {
      this.works[y].forEach((work, x) => {
        if (work === null) return;
        const share = (work - this.least[x]) / Math.max(RunChart.total(row.times[x]), 1);
        box(pen, heatColour(2 * share), this.x(x), y * pitch, across - (across > 8 ? 1 : -0.5), pitch - 1);
      });
      if (pitch >= 13 || y % 2 === 0) label(pen, RunChart.nameRow(row), LEFT - 6, Math.max((y + 0.5) * pitch, 6), "right", row === this.row ? INK : FAINT);
    });
    label(pen, run.unit === "step" ? "step" : "time", LEFT - 6, bottom + 11, "right");
    for (let x = 0; this.x(x) < width - 50; x += Math.ceil(90 / across))
      if (run.columns[x]) label(pen, this.nameNumber(run.columns[x][0]), this.x(x), bottom + 11, "left");
  }

  draw() {
    const { run } = this, areSteps = run.unit === "step";
    this.drawPhases();
    this.drawRanks();
    const swatch = (fill) => Object.assign(document.createElement("i"), { style: `background:${fill}` });
    byId("run-phases").replaceChildren(...run.phases.flatMap(([name], phase) => [swatch(this.fills[phase]), shorten(name, 40)]));
    byId("run-key").textContent = [
      `A bar is the mean ${areSteps ? "step of its column, and the thin line the longest" : `${duration(run.interval)} of its column`}.`,
      run.windows.length ? "Black marks are windows." : "",
      "Below, a rank is darkest where it works half the time longer than the least busy. Click one to see its phases.",
      run.rows.some((row) => row.first < row.last) ? "Each row shows the busiest of its ranks." : "",
    ].join(" ");
  }
}

const runChart = new RunChart(data.run);
addEventListener("resize", () => runChart.draw());
runChart.draw();
