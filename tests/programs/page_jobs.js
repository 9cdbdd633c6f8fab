// Runs inside an exported page, in any browser: does what a reader would, and tells what showed.
// The page is that of `jobs_page` in tests/release/test_page_jobs.py.
(async () => {
  const one = (selector) => document.querySelector(selector);
  const all = (selector) => [...document.querySelectorAll(selector)];
  const plain = (element) => element.innerText.replace(/\s+/g, " ").trim();
  const text = (selector) => plain(one(selector));
  const frame = () => text(".flame-read-out b");
  const lane = () => one(".lane[aria-selected=true] b").textContent; // it may be off the screen
  const isInView = (selector) => {
    const { top, bottom } = one(selector).getBoundingClientRect();
    return top >= -1 && bottom <= innerHeight + 1;
  };
  const clickFinding = (title, words) => {
    const section = all("#findings section").find((each) => plain(each).startsWith(title));
    for (const more of section.querySelectorAll("details")) more.open = true;
    [...section.querySelectorAll("button")].find((each) => plain(each).includes(words)).click();
  };
  const type = (typed) => {
    one("#search").value = typed;
    one("#search").dispatchEvent(new Event("input"));
    return [text("#found"), lane(), text("#elsewhere")];
  };
  const isZoomed = () => !one(".flame-reset").hidden;
  const seen = {};

  seen.filtered = text("#filtered");
  seen.warnings = [text("#warnings summary b"), one("#warnings").open];
  seen.tracks = all(".page-track .label").map(plain);
  seen.milestones = all(".milestone").map((flag) => [flag.title, flag.style.left]);
  await Promise.all(all(".screenshots img").map((image) => image.decode()));
  seen.thumbnails = all(".screenshots div").map((each) => each.firstChild?.naturalWidth ?? 0);

  const searches = ["sO", "sO @ app.js:1", "libxul", "Paint(int)", "shared", "decode", "nothing"];
  seen.searches = Object.fromEntries(searches.map((typed) => [typed, type(typed)]));
  type("");

  clickFinding("Hottest", "sO @");
  seen.hot = [lane(), frame(), text("#found"), document.activeElement === one(".flame-view")];
  seen.isInView = [isInView(".flame-view"), isInView(".flame-read-out")];
  clickFinding("Hottest", "tiny");
  seen.narrow = [frame(), isZoomed()];
  one(".request").click();
  seen.request = [text("#range"), isZoomed(), one("#search").value];

  clickFinding("Stalls", "save @");
  seen.stall = [text("#range"), frame(), one("#waits").checked];
  one("#all").click();
  seen.afterStall = [frame(), one("#waits").checked, one("#search").value];
  return seen;
})();
