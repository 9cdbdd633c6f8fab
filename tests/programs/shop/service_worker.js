// Answers one request itself, passes one on to the server, and leaves the rest to the browser.
addEventListener("activate", (event) => event.waitUntil(clients.claim()));
addEventListener("fetch", (event) => {
  if (event.request.url.endsWith("/answered")) event.respondWith(new Response("cached"));
  if (event.request.url.endsWith("/passed-on")) event.respondWith(fetch(event.request));
});
