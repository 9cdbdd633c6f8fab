// What every page has. A page's scripts are joined into one module, with this one first.

const byId = (id) => document.getElementById(id);
const DATA = JSON.parse(byId("data").textContent);

// Makes an element from "tag.class.class". Strings become text, never markup.
function make(spec, ...children) {
  const [tag, ...classes] = spec.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  element.append(...children.filter(Boolean));
  return element;
}

function withAttributes(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

// `actions` has a function for each key. Keys with a modifier are left to the browser.
function onKeys(element, actions) {
  element.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || !actions[event.key]) return;
    event.preventDefault();
    actions[event.key](event);
  });
}

const clamp = (value, least, most) => Math.max(least, Math.min(most, value));
const percent = (part, whole) => `${whole ? (100 * part) / whole : 0}%`;
const share = (part, whole) => `${((100 * part) / (whole || 1)).toFixed(1)}%`;

const MILLISECONDS = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });
const duration = (ms) => `${ms < 1 ? +ms.toFixed(3) : MILLISECONDS.format(ms)} ms`;

// Folded into one line, which has their number and the first one.
function showWarnings(texts) {
  const count = make("b", texts.length === 1 ? "1 warning" : `${texts.length} warnings`);
  const list = make("ul", ...texts.map((text) => make("li", text)));
  byId("warnings").append(make("summary", count, " ", make("span", texts[0])), list);
  byId("warnings").hidden = !texts.length;
}

// An entry of a legend, in the colour of a CSS variable.
function swatch(variable, text) {
  const patch = make("i");
  patch.style.background = `var(--${variable})`;
  return make("span", patch, text);
}

// A picture that stretches to fit. Each path is a class and an outline.
function drawing(width, height, paths) {
  const shape = (tag, attributes) =>
    withAttributes(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes);
  const box = { viewBox: `0 0 ${width} ${height}`, preserveAspectRatio: "none" };
  const svg = shape("svg", { ...box, "aria-hidden": true });
  svg.append(...paths.map(([name, d]) => shape("path", { class: name, d })));
  return svg;
}
