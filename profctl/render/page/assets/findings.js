// The findings, as findings.py words them.

function phasesBar(phases) {
  const whole = phases.reduce((sum, [, ms]) => sum + ms, 0);
  const colour = (index) => `phase-${index % 6}`;
  const pieces = phases.map(([, ms], index) => {
    const piece = make("i");
    piece.style.width = percent(ms, whole);
    piece.style.background = `var(--${colour(index)})`;
    return piece;
  });
  const legend = phases.map(
    ([name, ms], index) => ms >= whole / 100 && swatch(colour(index), `${name} ${duration(ms)}`),
  );
  return make("div", make("div.phases", ...pieces), make("div.legend", ...legend));
}

function courseChart(values) {
  const [least, most] = [Math.min(0, ...values), Math.max(0, ...values)];
  const y = (value) => 100 - (100 * (value - least)) / (most - least || 1);
  const steps = values.map((value, slot) => `V${y(value)}H${slot + 1}`).join("");
  const chart = drawing(values.length, 100, [["course", `M0 ${y(0)}${steps}V${y(0)}Z`]]);
  return make("div.chart", chart);
}

function finding({ figure, text, details, target, phases, course, stack }, show) {
  const head = make(`${target ? "button" : "div"}.head`, make("b.figure", figure));
  head.append(make("span", text));
  if (target) head.onclick = () => show(target);
  const frames = stack.map((name) => make("li", name));
  return make(
    "li.finding",
    head,
    ...details.map((line) => make("div.dim", line)),
    phases.length && phasesBar(phases),
    course.length && courseChart(course),
    frames.length && make("details.dim", make("summary", "Stack"), make("ol", ...frames)),
  );
}

// `show(target)` is called for a click on a finding that has a place in the graphs.
function showFindings({ caveats, parts, first_rows }, show) {
  showWarnings(caveats);
  for (const { title, note, rows } of parts) {
    const items = rows.map((row) => finding(row, show));
    const rest = items.splice(first_rows);
    const more = make("details", make("summary", `${rest.length} more`), make("ul", ...rest));
    const heading = make("div.bar", make("h2", title), make("span.dim", note));
    byId("findings").append(make("section", heading, make("ul", ...items), rest.length && more));
  }
}
