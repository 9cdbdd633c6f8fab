// Which functions a search means. A function is {name, origin, printed}, where `printed` is how a
// report writes it, as in "draw @ app.js:12".

// Of a C++ or Rust name.
function withoutArguments(text) {
  for (let last; last !== text; ) {
    last = text;
    text = text.replace(/(?<=[\w)])(<[^<>]*>|\([^()]*\))( const)?/g, "");
  }
  return text;
}

// The first meaning that fits any of `functions` wins, so "sO" does not also find "libxul.so".
function matcherFor(typed, functions) {
  const text = typed.trim();
  if (!text) return null;
  const lower = text.toLowerCase();
  const bare = withoutArguments(text);
  const [head, tail] = text.split("…"); // a report shortens long names
  const spellings = ({ name, origin, printed }) =>
    [name, printed, printed.replace(/:\d+$/, ""), `${name} ${origin}`];
  const meanings = [
    (each) => spellings(each).includes(text),
    (each) => spellings(each).some((spelling) => spelling.toLowerCase() === lower),
    ({ name }) => name === bare,
    (each) =>
      tail !== undefined && spellings(each).some((s) => s.startsWith(head) && s.endsWith(tail)),
    ({ name }) => name.toLowerCase().includes(lower),
    (each) => spellings(each).some((spelling) => spelling.toLowerCase().includes(lower)),
  ];
  return meanings.find((meaning) => functions.some(meaning)) ?? (() => false);
}
