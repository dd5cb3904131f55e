// Draws a differential flame graph for each finding, from the JSON that page_flames.h describes. It runs after
// page.js, whose tools it uses. Names reach the page only as text, as they do there.

// `focus` is the node that fills the width. Its callers stay above it, so that a click on one zooms out.
class FlameGraph {
  static PITCH = 19;

  constructor({ finding, marked, nodes }) {
    this.nodes = nodes.map(([caller, name, file, isOwn, time, peers]) => ({ caller, name, file, isOwn, time, peers, callees: [] }));
    [this.root] = this.nodes;
    this.root.name = "all stacks";
    this.nodes.forEach((node, index) => {
      node.caller = index > 0 ? this.nodes[node.caller] : null;
      node.caller?.callees.push(node);
    });
    // The stacks of the peers may all be unknown, and then every function would seem to be extra.
    this.compares = this.root.peers > 0 || marked > 0;
    this.most = Math.max(1, ...this.nodes.map((node) => Math.abs(node.time - node.peers)));
    Object.assign(this, { canvas: byId(`flames-${finding}`), marked: marked > 0 ? this.nodes[marked] : null, focus: this.root, rows: [] });
    this.place(this.root, 0, 0);
    byId(`flames-${finding}-key`).textContent = this.key();
    this.listen();
  }

  place(node, depth, begin) {
    Object.assign(node, { depth, begin });
    (this.rows[depth] ??= []).push(node);
    node.callees.sort((a, b) => b.time - a.time);
    for (const callee of node.callees) {
      this.place(callee, depth + 1, begin);
      begin += callee.time;
    }
  }

  key() {
    return [
      `Callers are above their callees. The width is a late rank's sampled time, ${duration(this.root.time)} in all.`,
      this.compares ? `Red is more than a peer's time and blue is less, by up to ${duration(this.most)}.` : "The peers have no such stacks to compare with.",
      this.marked ? "The outline marks the function that the verdict names." : "No function is named, so differences may be chance.",
      "Click to zoom.",
    ].join(" ");
  }

  // Returns the node's left edge and its width in pixels, within the canvas.
  extent(node) {
    const whole = this.canvas.clientWidth, scale = whole / (this.focus.time || 1), left = (node.begin - this.focus.begin) * scale;
    return [Math.max(left, 0), Math.min(left + node.time * scale, whole) - Math.max(left, 0)];
  }

  at(x, y) {
    return this.rows[Math.floor(y / FlameGraph.PITCH)]?.find((node) => {
      const [left, width] = this.extent(node);
      return left <= x && x < left + width;
    });
  }

  describe(node) {
    const extra = node.time - node.peers, title = node.file ? `${node.name} (${node.file})` : node.name;
    const difference = extra === 0 ? "the same" : `${duration(Math.abs(extra))} ${extra > 0 ? "more" : "less"}`;
    return [title, `late rank: ${duration(node.time)}`, ...(this.compares ? [`a peer: ${duration(node.peers)}`, difference] : [])].join("\n");
  }

  listen() {
    this.canvas.onclick = (event) => {
      this.focus = this.at(event.offsetX, event.offsetY) ?? this.root;
      this.draw();
    };
    explainOnHover(this.canvas, (x, y) => {
      const node = this.at(x, y);
      return node && this.describe(node);
    });
  }

  // Every fill is light enough for dark text.
  fill(node) {
    const share = this.compares ? (node.time - node.peers) / this.most : 0, level = Math.abs(share);
    return `hsl(${share > 0 ? 6 : 211} ${Math.min(400 * level, 85)}% ${90 - 24 * level}%)`;
  }

  // One stray sample may be much deeper than the rest, so the rows below the last readable box need scrolling.
  fit() {
    const rows = 1 + this.rows.findLastIndex((row) => row.some((node) => node === this.marked || this.extent(node)[1] >= 28));
    this.canvas.parentElement.style.maxHeight = `${Math.min(rows + 1, 22) * FlameGraph.PITCH}px`;
  }

  draw() {
    this.fit();
    const { PITCH } = FlameGraph, [pen] = prepare(this.canvas, this.rows.length * PITCH), plain = pen.font;
    for (const node of this.nodes) {
      const [left, width] = this.extent(node), top = node.depth * PITCH;
      if (width <= 0) continue;
      box(pen, this.fill(node), left, top, Math.max(width - 1, 0.5), PITCH - 1);
      pen.font = node.isOwn ? `bold ${plain}` : plain;
      let room = width < 28 ? 0 : [...node.name].length;
      while (room > 3 && pen.measureText(shorten(node.name, room)).width > width - 8) room = Math.floor(0.9 * room);
      if (room > 3 || room === node.name.length) label(pen, shorten(node.name, room), left + 4, top + PITCH / 2, "left", INK);
    }
    const [left, width] = this.marked ? this.extent(this.marked) : [0, 0];
    Object.assign(pen, { strokeStyle: INK, lineWidth: 2 });
    if (width > 0) pen.strokeRect(left + 1, this.marked.depth * PITCH + 1, Math.max(width - 3, 1), PITCH - 3);
  }

  // A deep graph scrolls, and should show the named function at first.
  reveal() {
    const frame = this.canvas.parentElement;
    frame.scrollTop = (this.marked?.depth ?? 0) * FlameGraph.PITCH - (2 * frame.clientHeight) / 3;
  }
}

for (const graph of data.flames.map((flames) => new FlameGraph(flames))) {
  addEventListener("resize", () => graph.draw());
  graph.draw();
  // The first drawing may have brought a scroll bar, which takes some of the width.
  graph.draw();
  graph.reveal();
}
