// A flame graph with its root on top, with zoom, highlighting and keys. It knows no profiles.
//
// A node is {key, name, value, children}. `key` tells it from its siblings. `children` are in the
// order to draw, and are read only for nodes that are wide enough, so a getter may make them late.
// `colour(node)` gives the name of a CSS variable, or a colour. `describe(node)` gives the
// read-out's contents, as a list of strings and elements.
class FlameGraph {
  static ROW = 20;
  static NARROWEST = 2; // in pixels, of a node whose children are drawn
  static READABLE = 80; // likewise, of one whose name can be read

  #root = { name: "", value: 0, children: [] };
  #zooms = []; // each is the keys from the root to a node; the last is in force
  #rows = []; // of boxes: {node, parent, depth, x, width}
  #focus;
  #hover;
  #matches = null;

  constructor(element, { colour, describe }) {
    Object.assign(this, { colour, describe });
    this.canvas = make("canvas");
    this.sheet = make("div", this.canvas);
    this.view = withAttributes(make("div.flame-view", this.sheet), {
      tabindex: 0,
      role: "application",
      "aria-label": "Flame graph. Arrows move, Enter zooms in, Backspace out, and Escape resets.",
    });
    this.readOut = withAttributes(make("div.flame-read-out"), { "aria-live": "polite" });
    this.reset = make("button.flame-reset", "Reset zoom");
    element.classList.add("flame");
    element.append(this.view, this.reset, this.readOut);

    const sideways = (step) => () => {
      const row = this.#rows[this.#focus.depth];
      this.#moveTo(row[row.indexOf(this.#focus) + step]);
    };
    const zoomIn = () => this.#zoomTo(this.#focus);
    const zoomOut = () => this.#setZooms(this.#zooms.slice(0, -1));
    onKeys(this.view, {
      ArrowLeft: sideways(-1),
      ArrowRight: sideways(1),
      ArrowUp: () => this.#moveTo(this.#focus.parent),
      ArrowDown: () => this.#descend(),
      Home: () => this.#moveTo(this.#rows[0][0]),
      End: () => {
        while (this.#firstChild()) this.#focus = this.#firstChild();
        this.#moveTo(this.#focus);
      },
      Enter: zoomIn,
      "+": zoomIn,
      Backspace: zoomOut,
      "-": zoomOut,
      Escape: () => this.#setZooms([]),
    });
    this.reset.onclick = () => {
      this.#setZooms([]);
      this.view.focus();
    };
    this.canvas.onclick = (event) => this.#zoomTo(this.#boxAt(event));
    this.canvas.onpointermove = (event) => this.#setHover(this.#boxAt(event));
    this.canvas.onpointerleave = () => this.#setHover(undefined);
    this.view.onscroll = this.view.onfocus = this.view.onblur = () => this.#draw();
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.#draw());
    new ResizeObserver(() => this.#layOut()).observe(this.view);
  }

  // The zoom and the focus stay, as far as the new tree has their nodes, unless it is unrelated.
  show(root, { isUnrelated = false } = {}) {
    this.#root = root;
    if (isUnrelated) [this.#zooms, this.#focus, this.view.scrollTop] = [[], undefined, 0];
    this.#layOut();
  }

  // `matches(node)` says which to mark; null marks none.
  highlight(matches) {
    this.#matches = matches;
    this.#draw();
  }

  // Focuses the next marked node, or with -1 the one before. The widest is the first.
  nextMatch(step = 1) {
    const found = this.#rows.flat().filter((box) => this.#matches?.(box.node));
    found.sort((a, b) => b.node.value - a.node.value);
    const at = found.indexOf(this.#focus);
    if (at < 0) this.revealMatch();
    else this.#moveTo(found.at((at + step) % found.length));
  }

  // Focuses the widest marked node of the whole tree, and zooms as far as it takes to read it.
  revealMatch() {
    const path = this.#widestMatch();
    if (!path) return;
    const keys = path.map(({ key }) => key);
    const widest = (path.at(-1).value * this.view.clientWidth) / FlameGraph.READABLE;
    const depth = [this.#root, ...path].findIndex(({ value }) => value <= widest);
    this.#zooms = depth > 0 ? [keys.slice(0, depth)] : [];
    this.#layOut(keys);
    this.view.scrollTop = this.#focus.depth * FlameGraph.ROW - this.view.clientHeight / 3;
    this.#moveTo(this.#focus);
  }

  // The nodes from below the root down to it.
  #widestMatch() {
    let best;
    const pending = this.#root.children.map((node) => ({ node })).reverse();
    while (this.#matches && pending.length) {
      const step = pending.pop();
      if (step.node.value <= (best?.node.value ?? 0)) continue;
      if (this.#matches(step.node)) best = step;
      else for (const node of step.node.children.toReversed()) pending.push({ node, above: step });
    }
    const path = [];
    for (let step = best; step; step = step.above) path.unshift(step.node);
    return best && path;
  }

  // Takes the keyboard, and scrolls the page so that the focus and the read-out can be seen.
  bringIntoView() {
    this.view.focus({ preventScroll: true });
    this.view.parentElement.scrollIntoView({ block: "nearest" });
  }

  #pathOf(box) {
    const keys = [];
    for (; box?.parent; box = box.parent) keys.push(box.node.key);
    return keys.reverse();
  }

  #layOut(focus = this.#pathOf(this.#focus)) {
    const zoom = this.#zooms.at(-1) ?? [];
    let row = [{ node: this.#root, depth: 0, x: 0, width: this.view.clientWidth }];
    let isOnPath = true;
    [this.#rows, this.#focus, this.#hover] = [[], row[0], undefined];
    for (let depth = 0; row.length; depth++) {
      this.#rows.push(row);
      const zoomed = isOnPath && row[0].node.children.find(({ key }) => key === zoom[depth]);
      isOnPath = row[0].isAboveZoom = Boolean(zoomed);
      row = row.flatMap((parent) => {
        if (parent.width < FlameGraph.NARROWEST) return [];
        let x = parent.x;
        return (zoomed ? [zoomed] : parent.node.children).map((node) => {
          const width = parent.width * (zoomed ? 1 : node.value / parent.node.value);
          const box = { node, parent, depth: depth + 1, x, width };
          if (parent === this.#focus && node.key === focus[depth]) this.#focus = box;
          x += width;
          return box;
        });
      });
    }
    this.sheet.style.height = `${this.#rows.length * FlameGraph.ROW}px`;
    this.reset.hidden = !this.#rows[0][0].isAboveZoom;
    this.#draw();
    this.#tell();
  }

  #setZooms(zooms) {
    this.#zooms = zooms;
    this.#layOut();
    this.#moveTo(this.#focus);
  }

  #zoomTo(box) {
    if (!box) return;
    this.#focus = box;
    const [path, last] = [this.#pathOf(box), this.#zooms.at(-1) ?? []];
    const isNew = JSON.stringify(path) !== JSON.stringify(last);
    this.#setZooms(isNew ? [...this.#zooms, path] : this.#zooms);
  }

  #firstChild() {
    return this.#rows[this.#focus.depth + 1]?.find((box) => box.parent === this.#focus);
  }

  #descend() {
    if (!this.#firstChild() && this.#focus.node.children.length) this.#zoomTo(this.#focus);
    this.#moveTo(this.#firstChild());
  }

  #moveTo(box) {
    if (!box) return;
    [this.#focus, this.#hover] = [box, undefined];
    const [{ view }, top] = [this, box.depth * FlameGraph.ROW];
    const least = top + 3 * FlameGraph.ROW - view.clientHeight;
    view.scrollTop = clamp(view.scrollTop, least, top - FlameGraph.ROW);
    this.#draw();
    this.#tell();
  }

  #boxAt({ offsetX, offsetY }) {
    const row = this.#rows[Math.floor((offsetY + this.view.scrollTop) / FlameGraph.ROW)];
    return row?.find((box) => box.x <= offsetX && offsetX < box.x + box.width);
  }

  #setHover(box) {
    if (box === this.#hover) return;
    this.#hover = box;
    this.canvas.style.cursor = box ? "pointer" : "";
    this.#draw();
    this.#tell();
  }

  #tell() {
    this.readOut.replaceChildren(...this.describe((this.#hover ?? this.#focus).node));
  }

  // The canvas is only as high as the view, however deep the tree.
  #draw() {
    const { canvas, view } = this;
    const { ROW, NARROWEST } = FlameGraph;
    const height = Math.min(view.clientHeight, this.#rows.length * ROW);
    canvas.style.height = `${height}px`;
    canvas.width = view.clientWidth * devicePixelRatio;
    canvas.height = height * devicePixelRatio;
    const [pen, style] = [canvas.getContext("2d"), getComputedStyle(view)];
    const known = {};
    const paint = (name) => (known[name] ??= style.getPropertyValue(name) || name);
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.translate(0, -view.scrollTop);
    pen.font = `12px ${style.fontFamily}`;
    pen.textBaseline = "middle";

    const first = Math.floor(view.scrollTop / ROW);
    for (const box of this.#rows.slice(first, first + height / ROW + 2).flat()) {
      const { node, x, width } = box;
      const isMatch = this.#matches?.(node);
      const isFaint = !isMatch && (this.#matches || box.isAboveZoom);
      pen.globalAlpha = isFaint ? 0.4 : 1;
      pen.fillStyle = paint(isMatch ? "--match" : this.colour(node));
      pen.fillRect(x, box.depth * ROW, width < NARROWEST ? width : width - 1, ROW - 1);
      if (width < 28) continue;
      pen.globalAlpha = isFaint ? 0.75 : 1;
      pen.fillStyle = paint("--text");
      pen.fillText(this.#fitted(pen, node.name, width - 10), x + 5, (box.depth + 0.5) * ROW);
    }
    pen.globalAlpha = 1;
    const isActive = document.activeElement === view || this.#focus?.parent;
    for (const [box, line] of [[this.#hover, 1], [isActive && this.#focus, 2]]) {
      if (!box) continue;
      [pen.lineWidth, pen.strokeStyle] = [line, paint("--text")];
      const width = Math.max(box.width - 1 - line, 1);
      pen.strokeRect(box.x + line / 2, box.depth * ROW + line / 2, width, ROW - 1 - line);
    }
  }

  #fitted(pen, text, room) {
    for (let kept = text.length, cut = text; kept > 0; cut = `${text.slice(0, kept)}…`) {
      const { width } = pen.measureText(cut);
      if (width <= room) return cut;
      kept = Math.min(kept - 1, Math.floor((kept * room) / width));
    }
    return "";
  }
}
