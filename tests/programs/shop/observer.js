// The page's own account of its load and its interactions, to hold profctl's against.
const observed = { interactions: {} };

function observe(type, note, options = {}) {
  const observer = new PerformanceObserver((list) => list.getEntries().forEach(note));
  observer.observe({ type, buffered: true, ...options });
}

observe("paint", (entry) => {
  if (entry.name === "first-contentful-paint") observed.fcp_ms = entry.startTime;
});
observe("largest-contentful-paint", (entry) => (observed.lcp_ms = entry.startTime));
observe("navigation", (entry) => (observed.load_ms = entry.loadEventEnd));
observe(
  "event",
  ({ interactionId, name, startTime, processingStart, processingEnd, duration }) => {
    if (!interactionId) return;
    observed.interactions[interactionId] ??= [];
    const entry = { name, startTime, processingStart, processingEnd, duration };
    observed.interactions[interactionId].push(entry);
  },
  { durationThreshold: 16 },
);
