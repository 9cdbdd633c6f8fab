// Joins the findings, the timeline and the flame graph.

const KINDS = {
  js: "JavaScript",
  native: "native",
  label: "label",
  address: "no name",
  stackless: "time without a stack",
};

const MOST_OTHER_THREADS = 3; // that a search lists

// Gives the function that shows a finding's target. See targets.py.
function explore() {
  const { edges, states, stalls } = DATA;
  const threads = DATA.threads.map((each) => new Thread(each, edges.length - 1, states.length));
  const [search, inverted, scriptOnly, waits] = ["search", "invert", "script", "waits"].map(byId);
  const functions = threads.flatMap((thread) => thread.functions);
  let root, treeKey;
  let matches = null; // says which functions the search, or a finding, means
  // What a finding set for its own range and thread, and so must not outlive them.
  let borrowed = null; // {place, waits, search}; the last two say whether it set that

  const graph = new FlameGraph(byId("flame"), {
    colour: ({ kind }) => `--frame-${kind in KINDS ? kind : "other"}`,
    describe: ({ name, kind, origin, value, self }) => [
      make("div", make("b", name), " ", make("span.dim", origin)),
      make(
        "div",
        `${duration(value)} (${share(value, root.value)})`,
        self > 0 && `, self ${duration(self)}`,
        kind in KINDS && make("span.dim", ` · ${KINDS[kind]}`),
        name === "(other)" && make("span.dim", " · rare stacks, folded to keep this page small"),
        !value && !waits.checked && make("span.dim", " · it did not run; try Waits"),
      ),
    ],
  });

  const place = () => [timeline.thread, timeline.from, timeline.to].join();
  const view = () => ({
    from: timeline.from,
    to: timeline.to,
    counted: waits.checked ? [...states.keys()] : DATA.active,
    isInverted: inverted.checked,
    isScriptOnly: scriptOnly.checked,
  });

  // The threads that have time in what is searched for, the most first.
  function threadsWithMatches(chosen = view()) {
    const timed = threads.map((each, index) => ({ index, ms: each.timeIn(matches, chosen) }));
    return timed.filter(({ ms }) => ms > 0).sort((a, b) => b.ms - a.ms);
  }

  function showMatches() {
    graph.highlight(matches && ((node) => node.kind !== "root" && matches?.(node)));
    const found = matches ? threadsWithMatches() : [];
    const ms = found.find(({ index }) => index === timeline.thread)?.ms;
    const none = matches && functions.some(matches) ? "None in this view" : "None";
    const here = ms ? `${duration(ms)} (${share(ms, root.value)})` : none;
    byId("found").textContent = matches ? here : "";

    const others = found.filter(({ index }) => index !== timeline.thread);
    const buttons = others.slice(0, MOST_OTHER_THREADS).map(({ index, ms }) => {
      const { name, process } = threads[index];
      const button = make("button", `${name} `, make("span.dim", process), ` ${duration(ms)}`);
      button.onclick = () => {
        borrowed = borrowed && { ...borrowed, search: false };
        timeline.select({ thread: index });
        graph.revealMatch();
        graph.bringIntoView();
      };
      return button;
    });
    const rest = others.length - buttons.length;
    const parts = [make("span.dim", "In other threads:"), ...buttons];
    if (rest) parts.push(make("span.dim", `and ${rest} more`));
    byId("elsewhere").replaceChildren(...(others.length ? parts : []));
  }

  // If this thread has no match, the one with the most is shown.
  function find() {
    matches = matcherFor(search.value, functions);
    if (borrowed) borrowed.search = false;
    const found = matches ? threadsWithMatches() : [];
    const isOnlyElsewhere = found.length && !found.some(({ index }) => index === timeline.thread);
    if (isOnlyElsewhere) timeline.select({ thread: found[0].index });
    else showMatches();
  }

  function giveBack() {
    if (borrowed?.waits) waits.checked = false;
    if (borrowed?.search) [search.value, matches] = ["", null];
    borrowed = null;
  }

  function show(target, lane) {
    giveBack();
    const range = "start_ms" in target ? timeline.around(target) : { from: 0, to: edges.length - 1 };
    const needsWaits = Boolean(target.has_waits) && !waits.checked;
    waits.checked ||= needsWaits;
    if (target.function) {
      const [printed, origin] = target.function;
      search.value = printed;
      matches = (each) => each.printed === printed && each.origin === origin;
      scriptOnly.checked &&= functions.filter(matches).some(isScript);
    }
    const isOwn = ({ pid, tid }) => "tid" in target && pid === target.pid && tid === target.tid;
    lane ??= threads.findIndex(isOwn);
    if (lane < 0 && target.function) lane = threadsWithMatches({ ...view(), ...range })[0]?.index;
    treeKey = null;
    timeline.select({ thread: lane >= 0 ? lane : timeline.thread, ...range });
    borrowed = { place: place(), waits: needsWaits, search: Boolean(target.function) };
    if (target.function) graph.revealMatch();
    graph.bringIntoView();
  }

  function update() {
    if (borrowed && borrowed.place !== place()) giveBack();
    const { from, to } = timeline;
    const thread = threads[timeline.thread];
    const lastKey = treeKey;
    treeKey = [place(), inverted.checked, scriptOnly.checked].join();
    root = thread.tree(view());
    graph.show(root, { isUnrelated: treeKey !== lastKey });
    showMatches();

    const ends = [from, to].map((edge) => timeline.moment(edges[edge])).join(" to ");
    byId("range").textContent = `${ends} (${duration(edges[to] - edges[from])})`;
    byId("all").hidden = to - from === edges.length - 1;
    const legend = thread.statesBySlot().map((bySlot, state) => {
      const ms = bySlot.slice(from, to).reduce((a, b) => a + b, 0);
      return ms > 0 && swatch(states[state], `${states[state]} ${duration(ms)}`);
    });
    if (stalls.length) legend.push(swatch("stall", "stall"));
    byId("states").replaceChildren(...legend.filter(Boolean));
  }

  const timeline = new Timeline(DATA, threads, update);
  waits.checked = DATA.with_waits;
  inverted.onchange = scriptOnly.onchange = update;
  waits.onchange = () => {
    if (borrowed) borrowed.waits = waits.checked;
    update();
  };
  const has = (...kinds) => functions.some(({ kind }) => kinds.includes(kind));
  scriptOnly.parentElement.hidden = !has("js");
  byId("stacks").hidden = !has("js", "native", "label", "address");
  byId("kinds").append(
    ...["js", "native", "label", "address"]
      .filter((kind) => has(kind))
      .map((kind) => swatch(`frame-${kind}`, KINDS[kind])),
  );
  byId("all").onclick = () => {
    timeline.selectAll();
    timeline.list.focus();
  };
  search.oninput = find;
  onKeys(search, {
    Enter: (event) => graph.nextMatch(event.shiftKey ? -1 : 1),
    ArrowDown: () => graph.view.focus(),
    Escape: () => {
      search.value = "";
      find();
      graph.view.focus();
    },
  });
  onKeys(graph.view, { n: () => graph.nextMatch(1), N: () => graph.nextMatch(-1) });
  search.addEventListener("keydown", (event) => event.stopPropagation());
  onKeys(byId("explorer"), { i: () => inverted.click() });
  onKeys(document, { "/": () => search.select() });

  document.addEventListener("click", ({ target }) => {
    const number = +target.closest("[data-stall]")?.dataset.stall;
    if (!stalls[number]) return;
    show(stalls[number], threads.findIndex((each) => each.stalls.includes(number)));
  });
  showPageTracks(DATA.page_tracks, edges, show);
  timeline.selectAll();
  return show;
}

byId("title").textContent = document.title;
byId("about").textContent = DATA.about;
byId("filtered").textContent = DATA.filtered;
byId("explorer").hidden = !DATA.threads.length;
showFindings(DATA.findings, DATA.threads.length ? explore() : () => {});
