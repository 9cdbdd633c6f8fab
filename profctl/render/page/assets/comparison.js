// Shows a comparison. Only a verdict gets a strong colour, so noise does not look like a finding.

const COLOURS = {
  slower: "slower",
  more: "more, with no verdict",
  "frame-other": "within 5%",
  less: "less, with no verdict",
  faster: "faster",
};
const search = byId("search");
let width = "after";

// A verdict is on a function's self time or on its total time, over all its stacks.
const functions = DATA.tree.functions.map(
  ([name, origin, printed, kind, selfVerdict, totalVerdict]) =>
    ({ name, origin, printed, kind, selfVerdict, totalVerdict }),
);

function stackTree({ function: which, parent, before, after, self_before, self_after }) {
  const nodes = which.map((key, at) => {
    return {
      ...functions[key], key, callees: [],
      before: before[at], after: after[at], selfBefore: self_before[at], selfAfter: self_after[at],
      get value() {
        return this[width];
      },
      holds(matches) {
        const pending = [this];
        for (const node of pending) for (const child of node.children) pending.push(child);
        return pending.some(matches);
      },
      // In one order for both sides, so that a frame stays in its place.
      get children() {
        const some = this.callees.filter((node) => node.value > 0);
        return some.sort((a, b) => b.before + b.after - a.before - a.after);
      },
    };
  });
  nodes.forEach((node, at) => at && nodes[parent[at]].callees.push(node));
  nodes[0].name = "All threads";
  nodes[0].totalVerdict = ["slower", "faster"].find((each) => each === DATA.verdict);
  return nodes[0];
}

function times(label, before, after, verdict) {
  const [sign, change] = [after < before ? "−" : "+", Math.abs(after - before)];
  return make(
    "div",
    `${label} ${duration(before)} before, ${duration(after)} after: ${sign}${duration(change)}`,
    before > 0 && ` (${sign}${share(change, before)})`,
    verdict && make("span.dim", ` · ${verdict} over all its stacks`),
  );
}

const graph = new FlameGraph(byId("flame"), {
  // The width is the total time, so a verdict colours a frame only if this stack's times agree.
  colour({ before, after, totalVerdict, selfBefore, selfAfter, selfVerdict }) {
    const [strong, faint] = after > before ? ["slower", "more"] : ["faster", "less"];
    const selfAgrees = (selfAfter - selfBefore) * (after - before) > 0;
    if (totalVerdict === strong || (selfVerdict === strong && selfAgrees)) return `--${strong}`;
    return Math.abs(after - before) <= 0.05 * before ? "--frame-other" : `--${faint}`;
  },
  describe: ({ name, origin, before, after, totalVerdict, selfBefore, selfAfter, selfVerdict }) => [
    make("div", make("b", name), " ", make("span.dim", origin)),
    times("Total", before, after, totalVerdict),
    times("Self", selfBefore, selfAfter, selfVerdict),
  ],
});

function find(matches) {
  graph.highlight(matches);
  graph.revealMatch();
}

function runStrips(sides) {
  const times = sides.flatMap(({ runs }) => runs.map(([, ms]) => ms));
  const [least, most] = [Math.min(...times), Math.max(...times)];
  const strays = sides.flatMap((side) => side.strays);
  const dot = ([name, ms]) => {
    const element = withAttributes(make("i"), { title: `${name}: ${duration(ms)}` });
    if (strays.includes(name)) element.classList.add("stray");
    element.style.left = percent(ms - least, most - least);
    return element;
  };
  return [
    ...sides.flatMap(({ about, runs }, side) => [
      make("p", make("b", side ? "After " : "Before "), make("span.dim", about)),
      make("div.strip", ...runs.map(dot)),
    ]),
    make("div.ends.hint", make("span", duration(least)), make("span", duration(most))),
  ];
}

function table([title, rows]) {
  const line = ([figures, verdict, name, origin, kind]) => {
    const isFrame = (each) => each.name === name && each.origin === origin && each.kind === kind;
    const isDrawn = functions.some(isFrame);
    const label = make(isDrawn ? "button" : "span", name);
    if (isDrawn) {
      label.onclick = () => {
        search.value = name;
        // A function that is gone has a width only before, and a new one only after.
        if (!root.holds(isFrame)) document.querySelector("[name=width]:not(:checked)").click();
        find(isFrame);
        graph.bringIntoView();
      };
    }
    return make(
      "tr",
      make("td", label, " ", make("span.dim", origin)),
      ...figures.map((text) => make("td", text)),
      make("td", verdict && make(`span.verdict.${verdict}`, verdict)),
    );
  };
  const heading = make("tr", ...[title, ...DATA.figures, "Verdict"].map((t) => make("th", t)));
  return make("section", make("table", heading, ...rows.map(line)));
}

byId("title").textContent = document.title;
byId("explanation").textContent = DATA.explanation;
showWarnings(DATA.warnings);
byId("runs").append(...runStrips(DATA.sides));
byId("findings").append(...DATA.tables.map(table), make("p.hint", DATA.legend));
byId("colours").append(...Object.entries(COLOURS).map(([name, text]) => swatch(name, text)));

const root = stackTree(DATA.tree);
graph.show(root);
for (const choice of document.getElementsByName("width")) {
  choice.onchange = () => {
    width = choice.value;
    graph.show(root);
  };
}
search.oninput = () => find(matcherFor(search.value, functions));
onKeys(search, { Enter: (event) => graph.nextMatch(event.shiftKey ? -1 : 1) });
search.addEventListener("keydown", (event) => event.key === "/" && event.stopPropagation());
onKeys(graph.view, { n: () => graph.nextMatch(1), N: () => graph.nextMatch(-1) });
onKeys(document, {
  "/": () => search.select(),
  Escape: () => {
    search.value = "";
    find(null);
  },
});
