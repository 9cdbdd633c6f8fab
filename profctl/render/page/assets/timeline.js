// The threads' lanes, and the choice of one thread and a range of slots.

class Timeline {
  thread = 0;
  from = 0; // an index into the edges, as `to` is

  constructor({ edges, states, stalls }, threads, onChange) {
    Object.assign(this, { edges, states, stalls, onChange, to: edges.length - 1 });
    this.span = edges.at(-1) - edges[0];
    this.list = byId("lanes");
    this.lanes = threads.map((thread, index) => this.#lane(thread, index));
    this.list.append(...this.lanes);
    this.#addTicks();

    const go = (where) => () => this.select({ thread: clamp(where(), 0, threads.length - 1) });
    const pan = (step) => (event) => {
      const by = clamp(event.shiftKey ? 10 * step : step, -this.from, edges.length - 1 - this.to);
      this.select({ from: this.from + by, to: this.to + by });
    };
    onKeys(this.list, {
      ArrowUp: go(() => this.thread - 1),
      ArrowDown: go(() => this.thread + 1),
      Home: go(() => 0),
      End: go(() => Infinity),
      ArrowLeft: pan(-1),
      ArrowRight: pan(1),
    });
    onKeys(byId("timeline"), { Escape: () => this.selectAll() });
    for (const end of ["from", "to"]) this.#addHandle(end);
    for (const area of [this.list, byId("ruler")]) this.#addDragging(area);
  }

  select(choice) {
    this.lanes[this.thread].setAttribute("aria-selected", false);
    Object.assign(this, choice);
    const [lane, { list }] = [this.lanes[this.thread], this];
    lane.setAttribute("aria-selected", true);
    list.setAttribute("aria-activedescendant", lane.id);
    if ("thread" in choice) {
      const least = lane.offsetTop + lane.offsetHeight - list.clientHeight;
      list.scrollTop = clamp(list.scrollTop, least, lane.offsetTop);
    }
    for (const end of ["from", "to"]) {
      const ms = this.edges[this[end]];
      byId("timeline").style.setProperty(`--${end}`, this.#place(ms));
      withAttributes(byId(end), { "aria-valuenow": ms, "aria-valuetext": this.moment(ms) });
    }
    this.onChange();
  }

  selectAll() {
    this.select({ from: 0, to: this.edges.length - 1 });
  }

  // The choice that shows a span of time.
  around({ start_ms, duration_ms }) {
    const from = Math.min(this.#nearest(start_ms), this.edges.length - 2);
    return { from, to: Math.max(from + 1, this.#nearest(start_ms + duration_ms)) };
  }

  // To 0.1 ms, unless the slots are shorter than that.
  moment(ms) {
    return `${+(ms / 1000).toFixed(this.span > 100 ? 4 : 6)} s`;
  }

  #place(ms) {
    return percent(ms - this.edges[0], this.span);
  }

  #nearest(ms) {
    const away = this.edges.map((edge) => Math.abs(edge - ms));
    return away.indexOf(Math.min(...away));
  }

  #edgeAt({ clientX }) {
    const { left, width } = byId("ruler").getBoundingClientRect();
    return this.#nearest(this.edges[0] + ((clientX - left) / width) * this.span);
  }

  #lane(thread, index) {
    const { edges } = this;
    const [bySlot, level] = [thread.statesBySlot(), new Float64Array(thread.slots)];
    // A lane that stands for many threads has more time than its slots are long.
    const full = level.map((_, slot) =>
      Math.max(edges[slot + 1] - edges[slot], bySlot.reduce((sum, ms) => sum + ms[slot], 0)),
    );
    const x = edges.map((edge) => (((edge - edges[0]) / (this.span || 1)) * 1000).toFixed(1));
    // Each state's area includes those below it, which are drawn over it.
    const areas = bySlot.map((ms, state) => {
      let [path, last] = ["M0 100", 100];
      for (let slot = 0; slot < ms.length; slot++) {
        level[slot] += ms[slot];
        const y = Math.round(100 - (100 * level[slot]) / (full[slot] || 1));
        if (y !== last) path += `H${x[slot]}V${(last = y)}`;
      }
      return [this.states[state], `${path}H1000V100Z`];
    });
    const marks = thread.stalls.map((number) => {
      const [stall, mark] = [this.stalls[number], make("div.stall-mark")];
      mark.title = `A stall of ${duration(stall.duration_ms)}`;
      mark.dataset.stall = number;
      mark.style.left = this.#place(stall.start_ms);
      mark.style.width = percent(stall.duration_ms, this.span);
      return mark;
    });
    const label = make("div.label", make("b", thread.name), " ", make("span.dim", thread.process));
    label.title = `${thread.name}, ${thread.process}, ${thread.ids}`;
    const track = make("div.track", drawing(1000, 100, areas.reverse()), ...marks);
    const lane = make("div.lane", label, track);
    return withAttributes(lane, { id: `lane-${index}`, role: "option", "aria-label": label.title });
  }

  #addTicks() {
    const power = 10 ** Math.floor(Math.log10((this.span || 1) / 8));
    const step = power * [1, 2, 5, 10].find((digit) => digit * power * 8 >= this.span);
    const last = this.edges.at(-1) - this.span / 20; // leaves room for its text
    for (let count = Math.ceil(this.edges[0] / step); count * step < last; count++) {
      const tick = make("span.tick", this.moment(count * step));
      tick.style.left = this.#place(count * step);
      byId("ruler").append(tick);
    }
  }

  #addHandle(end) {
    const move = (step) => (event) => {
      const to = this[end] + (event.shiftKey ? 10 * step : step);
      const limits = end === "from" ? [0, this.to - 1] : [this.from + 1, this.edges.length - 1];
      this.select({ [end]: clamp(to, ...limits) });
    };
    const limits = { "aria-valuemin": this.edges[0], "aria-valuemax": this.edges.at(-1) };
    onKeys(withAttributes(byId(end), limits), {
      ArrowLeft: move(-1),
      ArrowRight: move(1),
      PageDown: move(-50),
      PageUp: move(50),
      Home: move(-Infinity),
      End: move(Infinity),
    });
  }

  #addDragging(area) {
    area.onpointerdown = (down) => {
      const { target } = down;
      if (down.button || target === this.list) return; // that is its scroll bar
      const thread = this.lanes.indexOf(target.closest(".lane"));
      if (thread >= 0) this.select({ thread });
      if (target.closest(".label")) return;
      const anchor = { from: this.to, to: this.from }[target.id] ?? this.#edgeAt(down);
      let isDrag = false;
      area.setPointerCapture(down.pointerId);
      area.onpointermove = (event) => {
        const edge = this.#edgeAt(event);
        isDrag ||= Math.abs(event.clientX - down.clientX) > 3;
        if (!isDrag || edge === anchor) return;
        this.select({ from: Math.min(anchor, edge), to: Math.max(anchor, edge) });
      };
      area.onpointerup = () => !isDrag && target.dataset.stall && target.click();
      area.onlostpointercapture = () => (area.onpointermove = area.onpointerup = null);
    };
  }
}
