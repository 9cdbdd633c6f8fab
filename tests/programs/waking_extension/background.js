setInterval(function pollTabs() {
  dump(`woke extension ${Date.now()}\n`);
  browser.tabs.query({});
}, 100);
