// node page_tour.js NODE_MODULES CHROMIUM URL FOLDER: uses the folder's full.html and opens its
// other pages, and prints what they showed. URL is one that no page may be able to load.
const [modules, executablePath, url, folder] = process.argv.slice(2);
const { chromium } = require(`${modules}/playwright-core`);

(async () => {
  const browser = await chromium.launch({ executablePath });
  const page = await browser.newPage({ offline: true, viewport: { width: 1300, height: 800 } });
  const seen = { errors: [], requests: [] };
  page.on("pageerror", (error) => seen.errors.push(error.message));
  page.on("console", (message) => message.type() === "error" && seen.errors.push(message.text()));
  page.on("request", (request) => seen.requests.push(request.url().split("/").at(-1)));
  const text = async (selector) => (await page.innerText(selector)).replace(/\s+/g, " ");
  const frame = () => text(".flame-read-out");
  const press = async (...keys) => {
    for (const key of keys) await page.keyboard.press(key);
  };
  // The colour at a share of the graph's width, in a row, above its text.
  const colour = (share, row) =>
    page.$eval("canvas", (canvas, [x, y]) => {
      const { data } = canvas.getContext("2d").getImageData(x * canvas.width, y, 1, 1);
      return `#${[...data.slice(0, 3)].map((each) => each.toString(16).padStart(2, 0)).join("")}`;
    }, [share, row * 20 + 3]);

  seen.parts = {};
  for (const name of ["empty", "unsampled", "full"]) {
    await page.goto(`file://${folder}/${name}.html`);
    seen.parts[name] = await page.locator("h2:visible").allInnerTexts();
  }
  seen.whole = [await text("#range"), await frame()];

  await page.focus("#from");
  await press("PageUp", "Tab", "PageDown", "Shift+ArrowLeft", "ArrowRight");
  seen.handles = [await text("#range"), await frame()];
  await press("Tab", "ArrowRight", "ArrowDown");
  seen.nextThread = [await text("#range"), await frame()];
  await press("ArrowUp", "Escape", "Tab", "Tab", "Tab", "Tab", "Tab");
  seen.walk = [];
  for (const key of ["ArrowDown", "ArrowDown", "ArrowRight", "ArrowDown", "ArrowUp"]) {
    await press(key);
    seen.walk.push(await frame());
  }
  seen.zoom = [await colour(0.1, 2)];
  for (const key of ["Enter", "Backspace"]) {
    await press(key);
    seen.zoom.push(await colour(0.1, 2));
  }

  await press("/");
  await page.keyboard.type("COPY");
  await press("Enter", "Enter");
  seen.search = [await text("#found"), await frame(), await colour(0.1, 3)];
  await press("Escape", "i", "ArrowDown");
  seen.inverted = [await frame()];
  await press("ArrowDown", "ArrowRight");
  seen.inverted.push(await frame());
  await press("i");

  const { x, y, width } = await page.locator(".track").first().boundingBox();
  await page.mouse.move(x + 0.7 * width, y + 15);
  await page.mouse.down();
  await page.mouse.move(x + 0.3 * width, y + 15, { steps: 3 });
  await page.mouse.up();
  seen.dragged = [await text("#range"), await text("#states"), await frame()];
  await page.check("#script");
  await page.click("canvas", { position: { x: width, y: 30 } });
  seen.clicked = [await frame(), await colour(0.1, 1)];
  await page.uncheck("#script");

  await page.locator("button.head").nth(1).press("Enter");
  seen.stall = [await text("#range"), await frame()];
  await page.click("#all");
  await page.locator(".stall-mark").first().click();
  seen.mark = await text("#range");

  seen.findings = await text("#findings");
  seen.markup = await page.locator("img:not(#preview), a, body script:not([type])").count();
  await page.emulateMedia({ colorScheme: "dark" });
  await page.waitForFunction(
    () => document.querySelector("canvas").getContext("2d").getImageData(500, 3, 1, 1).data[0] < 99,
  );
  await page.setViewportSize({ width: 360, height: 700 });
  seen.narrowWidth = await page.evaluate(() => document.documentElement.scrollWidth);

  page.removeAllListeners("console");
  seen.refusedBy = await page.evaluate((url) => new Promise((resolve) => {
    addEventListener("securitypolicyviolation", (event) => resolve(event.effectiveDirective));
    fetch(url).catch(() => {});
  }), url);
  console.log(JSON.stringify(seen));
  await browser.close();
})();
