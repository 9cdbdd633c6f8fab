// node run_in_page.js NODE_MODULES CHROMIUM SCRIPT PAGE WIDTH: prints what the script gives there.
const [modules, executablePath, script, file, width] = process.argv.slice(2);
const { chromium } = require(`${modules}/playwright-core`);

(async () => {
  const browser = await chromium.launch({ executablePath });
  const page = await browser.newPage({ offline: true, viewport: { width: +width, height: 700 } });
  await page.goto(`file://${file}`);
  console.log(JSON.stringify(await page.evaluate(require("fs").readFileSync(script, "utf8"))));
  await browser.close();
})();
