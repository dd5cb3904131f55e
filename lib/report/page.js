// Draws the charts of the HTML report, from the JSON that page_data.h and worst_step.h describe.
// Names come from users, so they reach the page only as text, through fillText and textContent.
"use strict";

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent, (key, value) =>
  typeof value === "string" ? value.replaceAll("%3C", "<").replaceAll("%25", "%") : value);
const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
// These follow enum tg_time_class, whose numbers the data holds.
const CLASSES = ["host", "gpu", "transfer", "waiting", "tracer", "unclear"];
const CLASS_TITLES = ["host work", "GPU work", "transfer", "waiting", "tracer", "unclear"];
const isWork = (kind) => CLASSES[kind] === "host" || CLASSES[kind] === "gpu";
const hasDarkFill = (kind) => isWork(kind) || CLASSES[kind] === "transfer";
const CLASS_COLOURS = CLASSES.map(colour);
const [ALARM, INK, FAINT] = ["alarm", "ink", "faint"].map(colour);
data.columns &&= data.columns.map(([first, last, mean, longest, gap]) => ({ first, last, mean, longest, gap }));
const ranksInFindings = new Set(data.accused);
// These are the pixels kept for the labels left of a chart, and for the axis below it.
const LEFT = 76;
const AXIS = 20;

function duration(nanoseconds) {
  const [unit, size] = [["s", 1e9], ["ms", 1e6], ["µs", 1e3]].find(([, s]) => nanoseconds >= s) ?? ["ns", 1];
  return `${Number((nanoseconds / size).toPrecision(3))} ${unit}`;
}

// Names often differ only at their ends, so a long one loses its middle.
function shorten(text, room) {
  const letters = [...text], head = Math.ceil((room - 1) / 2);
  return letters.length > room ? `${letters.slice(0, head).join("")}…${letters.slice(head + 1 - room).join("")}` : text;
}

function heatColour(share) {
  const level = Math.min(share, 1);
  return `hsl(${42 - 38 * level} ${level > 0.02 ? 85 : 10}% ${96 - 53 * level}%)`;
}

function prepare(canvas, height) {
  const width = canvas.clientWidth;
  canvas.style.height = `${height}px`;
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = "12px system-ui, sans-serif";
  pen.textBaseline = "middle";
  return [pen, width];
}

function box(pen, fill, x, y, width, height) {
  pen.fillStyle = fill;
  pen.fillRect(x, y, width, height);
}

function label(pen, text, x, y, align, fill = FAINT) {
  pen.fillStyle = fill;
  pen.textAlign = align;
  pen.fillText(text, x, y);
}

// Shows a tooltip. `describe` takes x and y on the canvas, and returns its text or nothing.
function explainOnHover(canvas, describe) {
  const tip = byId("tip");
  canvas.onmouseleave = () => { tip.hidden = true; };
  canvas.onmousemove = (event) => {
    tip.textContent = describe(event.offsetX, event.offsetY) ?? "";
    tip.hidden = !tip.textContent;
    tip.style.left = `${Math.max(Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 8), 0)}px`;
    tip.style.top = `${Math.min(event.clientY + 14, innerHeight - tip.offsetHeight - 8)}px`;
  };
}

// With many ranks, a row stands for several and shows the worst of them, so that one bad rank stays visible.
// `each` is the number of ranks in a row, and `pitch` the height of a row in pixels.
function makeRows(maxRows) {
  const each = Math.ceil(data.ranks.length / maxRows);
  const rows = [];
  for (let first = 0; first < data.ranks.length; first += each) {
    const ranks = data.ranks.slice(first, first + each);
    const weight = (rank) => rank.caused + (ranksInFindings.has(rank.rank) ? 1e18 : 0);
    rows.push({ ranks, worst: ranks.reduce((a, b) => (weight(b) > weight(a) ? b : a)) });
  }
  return { rows, each, pitch: Math.max(Math.min(Math.floor(288 / rows.length), 24), 3) };
}

// The ranks that findings name are labelled first, and then as many other rows as there is room for.
function labelRows(pen, { rows, pitch }) {
  const used = [];
  for (const wanted of [true, false]) {
    rows.forEach((row, index) => {
      const y = Math.max((index + 0.5) * pitch, 7);
      if (ranksInFindings.has(row.worst.rank) !== wanted || used.some((other) => Math.abs(other - y) < (pitch < 13 ? 26 : 13))) return;
      used.push(y);
      label(pen, `rank ${(wanted ? row.worst : row.ranks[0]).rank}`, LEFT - 6, y, "right", wanted ? ALARM : FAINT);
    });
  }
}

const nameRank = (rank) => `rank ${rank.rank}${rank.host ? ` on ${rank.host}` : ""}`;
const rowNote = ({ each }) => (each > 1 ? ` Each row is the worst of ${each} ranks.` : "");

// Steps that were not recorded get a gap of their own, so that two windows do not look like one.
function placeColumns(width) {
  const gaps = data.columns.filter((column) => column.gap).length, room = width - LEFT;
  const gap = Math.min(14, (room / 5) / Math.max(gaps, 1)), across = (room - gaps * gap) / data.columns.length;
  let x = LEFT - across;
  const lefts = data.columns.map((column) => (x += across + (column.gap ? gap : 0)));
  return { lefts, across, gap, at: (position) => lefts.findIndex((left) => position >= left && position < left + across) };
}

function drawColumnAxis(pen, { lefts, across, gap }, width, bottom) {
  data.columns.forEach((column, index) => {
    for (let y = 0; column.gap && y < bottom; y += 6) box(pen, FAINT, lefts[index] - gap / 2 - 1, y, 1, 3);
  });
  label(pen, data.unit, LEFT - 6, bottom + 11, "right");
  // The first step of each window is labelled before any other.
  const used = [], room = Math.max(44, pen.measureText(data.columns.at(-1)?.first).width + 12);
  for (const wanted of [true, false]) {
    data.columns.forEach((column, index) => {
      const x = Math.min(Math.max(lefts[index] + across / 2, LEFT + 12), width - 14);
      if ((column.gap || index === 0) !== wanted || used.some((other) => Math.abs(other - x) < room)) return;
      used.push(x);
      label(pen, column.first, x, bottom + 11, "center");
    });
  }
}

const nameColumn = ({ first, last }) => `${data.unit} ${first === last ? first : `${first} to ${last}`}`;
const gapNote = () => (data.columns.some((column) => column.gap) ? " Dashed lines mark time that was not recorded." : "");

function drawLengths() {
  const top = 18, bottom = 170, [pen, width] = prepare(byId("lengths"), bottom + AXIS), columns = placeColumns(width);
  const longest = Math.max(1, ...data.columns.map((column) => column.longest));
  const y = (time) => bottom - (time / longest) * (bottom - top), thick = columns.across - (columns.across > 4 ? 1 : -0.5);
  for (const time of [longest / 2, longest]) {
    box(pen, colour("unclear"), LEFT, y(time), width - LEFT, 1);
    label(pen, duration(time), LEFT - 6, y(time), "right");
  }
  data.columns.forEach((column, index) => {
    box(pen, colour("waiting"), columns.lefts[index], y(column.longest), thick, bottom - y(column.longest));
    box(pen, colour("host"), columns.lefts[index], y(column.mean), thick, bottom - y(column.mean));
  });
  drawColumnAxis(pen, columns, width, bottom);
  data.onsets.forEach((onset, index) => {
    const x = columns.lefts[data.columns.findIndex((column) => column.last >= onset)], before = x > width - 130;
    box(pen, ALARM, x - 1, 0, 2, bottom);
    if (index === 0) label(pen, `since ${data.unit} ${onset}`, x + (before ? -6 : 6), 7, before ? "right" : "left", ALARM);
  });
  const merged = data.columns.some((column) => column.first !== column.last);
  byId("lengths-key").textContent = `The mean over the ranks.${merged ? ` A bar is the mean of several ${data.unit}s, and its pale top their longest.` : ""}${gapNote()}`;
  explainOnHover(byId("lengths"), (x) => {
    const column = data.columns[columns.at(x)];
    return column && `${nameColumn(column)}: ${duration(column.mean)}${data.onsets.some((onset) => onset >= column.first && onset <= column.last) ? "\nthe delay begins here" : ""}`;
  });
}

function drawHeat(layout) {
  const { rows, pitch } = layout;
  const [pen, width] = prepare(byId("heat"), rows.length * pitch + AXIS), columns = placeColumns(width);
  const hottest = (row, column) => row.ranks.reduce((a, b) => (b.heat[column] > a.heat[column] ? b : a));
  rows.forEach((row, y) => columns.lefts.forEach((left, x) =>
    box(pen, heatColour(hottest(row, x).heat[x] / 1000), left, y * pitch, columns.across - (columns.across > 8 ? 1 : -0.5), pitch - (pitch > 8 ? 1 : 0))));
  labelRows(pen, layout);
  drawColumnAxis(pen, columns, width, rows.length * pitch);
  byId("heat-key").textContent = `Darkest: the others each wait ${duration(data.fullHeat)} or more for it.${rowNote(layout)}`;
  explainOnHover(byId("heat"), (x, y) => {
    const column = columns.at(x), row = rows[Math.floor(y / pitch)];
    if (!row || column < 0) return null;
    const rank = hottest(row, column);
    return `${nameRank(rank)}, ${nameColumn(data.columns[column])}\nholds up each other rank ${duration((rank.heat[column] * data.fullHeat) / 1000)}`;
  });
}

function drawTime(layout) {
  const { rows, pitch } = layout;
  const [pen, width] = prepare(byId("time"), rows.length * pitch + AXIS);
  const longest = Math.max(1, ...rows.map((row) => row.worst.time.reduce((a, b) => a + b)));
  rows.forEach((row, y) => {
    let x = LEFT;
    row.worst.time.forEach((time, kind) => {
      const length = (time / longest) * (width - LEFT);
      box(pen, CLASS_COLOURS[kind], x, y * pitch, length, pitch - (pitch > 8 ? 2 : 0));
      x += length;
    });
  });
  labelRows(pen, layout);
  label(pen, "0", LEFT, rows.length * pitch + 11, "left");
  label(pen, duration(longest), width, rows.length * pitch + 11, "right");
  byId("time-key").replaceChildren(...CLASSES.flatMap((name, kind) =>
    data.ranks.some((rank) => rank.time[kind] > 0) ? [Object.assign(document.createElement("i"), { className: name }), CLASS_TITLES[kind]] : []));
  explainOnHover(byId("time"), (x, y) => {
    const rank = rows[Math.floor(y / pitch)]?.worst;
    return rank && [nameRank(rank), ...rank.time.flatMap((time, kind) => (time ? `${CLASS_TITLES[kind]}: ${duration(time)}` : []))].join("\n");
  });
}

function drawPairs() {
  const layout = makeRows(48), { rows, pitch } = layout;
  const [pen, width] = prepare(byId("pairs"), rows.length * pitch + AXIS);
  const rowOf = new Map(rows.flatMap((row, index) => row.ranks.map((rank) => [rank.rank, index])));
  const across = Math.min((width - LEFT) / rows.length, 64);
  // The pairs come longest first, so each cell keeps the first pair that falls in it.
  const cells = rows.map(() => []);
  for (const pair of data.pairs) cells[rowOf.get(pair[0])][rowOf.get(pair[1])] ??= pair;
  const longest = data.pairs[0]?.[2] ?? 1;
  rows.forEach((_, y) => rows.forEach((__, x) =>
    box(pen, heatColour((cells[y][x]?.[2] ?? 0) / longest), LEFT + x * across, y * pitch, across - 1, pitch - 1)));
  labelRows(pen, layout);
  label(pen, "waits for", LEFT - 6, rows.length * pitch + 11, "right");
  const used = [];
  for (const wanted of [true, false]) {
    rows.forEach((row, index) => {
      const x = Math.min(LEFT + (index + 0.5) * across, width - 14);
      if (ranksInFindings.has(row.worst.rank) !== wanted || used.some((other) => Math.abs(other - x) < 40)) return;
      used.push(x);
      label(pen, (wanted ? row.worst : row.ranks[0]).rank, x, rows.length * pitch + 11, "center", wanted ? ALARM : FAINT);
    });
  }
  byId("pairs-key").textContent = data.pairs.length
    ? `Darkest: ${duration(longest)}. The rank that is awaited may itself have waited.${rowNote(layout)}` : "Nobody waits.";
  explainOnHover(byId("pairs"), (x, y) => {
    const pair = cells[Math.floor(y / pitch)]?.[Math.floor((x - LEFT) / across)];
    return pair && `rank ${pair[0]} waits ${duration(pair[2])} for rank ${pair[1]}`;
  });
}

function size(bytes) {
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), 4);
  return `${(bytes / 1024 ** power).toFixed(power ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

// The figures by which the traffic can be shaded. A cell has no bandwidth if none of its messages could be timed.
const MEASURES = {
  bytes: size,
  messages: (count) => `${count} message${count === 1 ? "" : "s"}`,
  bandwidth: (rate) => `${Number((rate / 1e9).toPrecision(3))} GB/s`,
};
let measure = "bytes";

function drawTraffic() {
  const { each, bins, ranks } = data.traffic, canvas = byId("traffic"), format = MEASURES[measure];
  const pitch = Math.max(Math.min(Math.floor(320 / bins), 24), 5), bottom = bins * pitch;
  const [pen, width] = prepare(canvas, bottom + AXIS), across = Math.min((width - LEFT) / bins, 96);
  const cells = new Map(data.traffic.cells.map(([from, to, messages, bytes, bandwidth]) => [from * bins + to, { messages, bytes, bandwidth }]));
  const most = Math.max(0, ...[...cells.values()].map((cell) => cell[measure] ?? 0));
  // Even the smallest figure gets a shade that differs from that of a pair with no messages.
  const fill = (cell) => (!cell ? heatColour(0) : cell[measure] === null ? colour("unclear") : `hsl(211 50% ${86 - (58 * cell[measure]) / (most || 1)}%)`);
  for (let from = 0; from < bins; from++)
    for (let to = 0; to < bins; to++) box(pen, fill(cells.get(from * bins + to)), LEFT + to * across, from * pitch, across - 1, pitch - 1);
  for (let bin = 0; bin < bins; bin += pitch < 13 ? Math.ceil(40 / pitch) : 1)
    label(pen, `from ${bin * each}`, LEFT - 6, Math.max((bin + 0.5) * pitch, 7), "right");
  label(pen, "to rank", LEFT - 6, bottom + 11, "right");
  for (let bin = 0; bin < bins; bin += Math.ceil(36 / across)) label(pen, bin * each, Math.min(LEFT + (bin + 0.5) * across, width - 14), bottom + 11, "center");
  const untimed = [...cells.values()].some((cell) => cell[measure] === null);
  byId("traffic-key").textContent = [
    most ? `Darkest: ${format(most)}.` : "", untimed ? "Grey: no message could be timed." : "", each > 1 ? `Each row and column adds up ${each} ranks.` : "",
  ].join(" ");
  for (const name of Object.keys(MEASURES))
    Object.assign(byId(`by-${name}`), { disabled: name === measure, onclick: () => { measure = name; drawTraffic(); } });
  const nameBin = (bin) => {
    const first = bin * each, last = Math.min(first + each, ranks) - 1;
    return first < last ? `ranks ${first}-${last}` : nameRank(data.ranks.find(({ rank }) => rank === first) ?? { rank: first });
  };
  explainOnHover(canvas, (x, y) => {
    const from = Math.floor(y / pitch), to = Math.floor((x - LEFT) / across), cell = to >= 0 && to < bins ? cells.get(from * bins + to) : null;
    return cell && [`${nameBin(from)} to ${nameBin(to)}`, ...Object.keys(MEASURES).flatMap((name) => (cell[name] === null ? [] : MEASURES[name](cell[name])))].join("\n");
  });
}

// A rank's locations that have the same title are drawn as one lane.
function mergeLanes(locations) {
  const order = ["host", "GPU", "network"], lanes = new Map();
  for (const { rank, title, spans, path } of locations) {
    const lane = lanes.get(`${rank} ${title}`) ?? { rank, title, spans: [], path: [] };
    lanes.set(`${rank} ${title}`, { rank, title, spans: lane.spans.concat(spans), path: lane.path.concat(path) });
  }
  // Waits, whose name has index 0, are drawn first, so that they lie under whatever overlaps them.
  for (const lane of lanes.values()) lane.spans.sort((a, b) => Math.sign(a[2]) - Math.sign(b[2]));
  return [...lanes.values()].sort((a, b) => a.rank - b.rank || order.indexOf(a.title) - order.indexOf(b.title));
}

// The timeline of the worst step. `begin` and `span` are the part of it that is in view.
class Timeline {
  static LEFT = 120;

  constructor(canvas, step) {
    step.lanes = mergeLanes(step.lanes);
    Object.assign(this, { canvas, step, begin: 0, span: step.length, pitch: step.lanes.length > 24 ? 15 : 24 });
    this.path = step.lanes.flatMap((lane, row) => lane.path.map(([begin, end, position]) => ({ begin, end, position, row })));
    this.path.sort((a, b) => a.position - b.position);
    // Neighbouring names of one class get different shades.
    this.fills = step.names.map(([, kind], index) =>
      !isWork(kind) ? CLASS_COLOURS[kind] : `hsl(${[211, 112][kind] + ((index * 3) % 5) * 7 - 14} 38% ${[40, 52, 45, 58][index % 4]}%)`);
    byId("worst-title").textContent = step.label === null
      ? `${step.part ?? "Before the first step"}, for ${duration(step.length)}` : `The worst ${data.unit}: number ${step.label}, of ${duration(step.length)}`;
    this.listen();
  }

  x(time) { return Timeline.LEFT + ((time - this.begin) / this.span) * (this.canvas.clientWidth - Timeline.LEFT); }
  time(x) { return this.begin + ((x - Timeline.LEFT) / (this.canvas.clientWidth - Timeline.LEFT)) * this.span; }

  move(begin, span) {
    this.span = Math.min(Math.max(span, 100), this.step.length);
    this.begin = Math.min(Math.max(begin, 0), this.step.length - this.span);
    this.draw();
  }

  zoom(factor, around = this.begin + this.span / 2) {
    this.move(around - (around - this.begin) * factor, this.span * factor);
  }

  listen() {
    const { canvas, step } = this;
    byId("in").onclick = () => this.zoom(0.5);
    byId("out").onclick = () => this.zoom(2);
    byId("whole").onclick = () => this.move(0, step.length);
    canvas.ondblclick = (event) => this.zoom(0.25, this.time(event.offsetX));
    canvas.onpointerdown = (event) => canvas.setPointerCapture(event.pointerId);
    canvas.onpointermove = (event) => event.buttons && this.move(this.time(Timeline.LEFT - event.movementX), this.span);
    canvas.addEventListener("wheel", (event) => {
      if (!event.ctrlKey && !event.metaKey) return;
      event.preventDefault();
      this.zoom(Math.exp(event.deltaY / 300), this.time(event.offsetX));
    }, { passive: false });
    canvas.onkeydown = (event) => ({
      "+": () => this.zoom(0.5),
      "-": () => this.zoom(2),
      ArrowLeft: () => this.move(this.begin - this.span / 5, this.span),
      ArrowRight: () => this.move(this.begin + this.span / 5, this.span),
    })[event.key]?.();
    explainOnHover(canvas, (x, y) => {
      const time = this.time(x), span = step.lanes[Math.floor(y / this.pitch)]?.spans.findLast(([begin, end]) => begin <= time && time < end);
      return span && x >= Timeline.LEFT ? `${step.names[span[2]][0]}\n${duration(span[1] - span[0])}, ${CLASS_TITLES[step.names[span[2]][1]]}` : null;
    });
  }

  drawSpans(pen, width, lane, top) {
    for (const [begin, end, name] of lane.spans) {
      const left = Math.max(this.x(begin), Timeline.LEFT), length = Math.min(this.x(end), width) - left;
      if (length <= 0) continue;
      const [text, kind] = this.step.names[name], room = Math.floor((length - 6) / 7);
      box(pen, this.fills[name], left, top + 1, Math.max(length - (length > 6 ? 1 : 0), 0.5), this.pitch - 2);
      if (room >= 3) label(pen, shorten(text, room), left + 3, top + this.pitch / 2 - 1, "left", hasDarkFill(kind) ? "#fff" : INK);
    }
  }

  drawPath(pen, width) {
    pen.save();
    pen.beginPath();
    pen.rect(Timeline.LEFT, 0, width, this.step.lanes.length * this.pitch);
    pen.clip();
    const long = this.path.filter((part) => this.x(part.end) - this.x(part.begin) >= 1.5);
    long.forEach((part, index) => {
      const y = (row) => (row + 1) * this.pitch - 3.5, left = this.x(part.begin), before = long[index - 1];
      box(pen, "#000", left, y(part.row), this.x(part.end) - left, 3);
      if (before && left - this.x(before.end) < 6) box(pen, "#000", left - 0.5, y(before.row), 1, y(part.row) - y(before.row));
    });
    pen.restore();
  }

  draw() {
    const { lanes } = this.step, bottom = lanes.length * this.pitch;
    const [pen, width] = prepare(this.canvas, bottom + AXIS);
    lanes.forEach((lane, row) => {
      const y = (row + 0.5) * this.pitch, fill = ranksInFindings.has(lane.rank) ? ALARM : FAINT;
      if (lanes[row - 1]?.rank !== lane.rank) label(pen, `rank ${lane.rank}`, 0, y, "left", fill);
      label(pen, lane.title, Timeline.LEFT - 6, y, "right", fill);
      this.drawSpans(pen, width, lane, row * this.pitch);
    });
    this.drawPath(pen, width);
    const power = 10 ** Math.floor(Math.log10(this.span / 6)), tick = power * [1, 2, 5, 10].find((times) => this.span / (times * power) <= 10);
    const [unit, size] = tick >= 1e8 ? ["s", 1e9] : tick >= 1e4 ? ["ms", 1e6] : ["µs", 1e3];
    for (let time = Math.ceil(this.begin / tick) * tick; this.x(time) < width - 30; time += tick)
      label(pen, `${Number((time / size).toFixed(3))} ${unit}`, this.x(time), bottom + 11, "center");
  }
}

const timeline = data.worst && new Timeline(byId("worst"), data.worst);

function drawAll() {
  const layout = makeRows(96);
  drawLengths();
  drawHeat(layout);
  drawTime(layout);
  drawPairs();
  if (data.traffic) drawTraffic();
  timeline?.draw();
}

if (data.columns) {
  addEventListener("resize", drawAll);
  drawAll();
}
