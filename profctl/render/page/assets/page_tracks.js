// A web page's screenshots, milestones and requests, above the threads. See page_tracks.py.

const REQUEST_ROWS = 5;
const THUMBNAILS = 12;

// `show(target)` is called for a click on an interaction or a request.
function showPageTracks({ screenshots, milestones, interactions, requests }, edges, show) {
  const [start, span] = [edges[0], edges.at(-1) - edges[0]];
  const place = (ms) => percent(ms - start, span);

  function addTrack(name, kind, children) {
    const track = make(`div.track.${kind}`, ...children);
    byId("page-tracks").append(make("div.page-track", make("div.label", name), track));
    return track;
  }

  function bar(kind, { text, target }) {
    const element = withAttributes(make(`button.${kind}`), { title: text, tabindex: -1 });
    element.style.left = place(target.start_ms);
    element.style.width = percent(target.duration_ms, span);
    element.onclick = () => show(target);
    return element;
  }

  function addScreenshots() {
    const shotAt = (share) => screenshots.findLast(([ms]) => ms <= start + share * span);
    const thumbnails = Array.from({ length: THUMBNAILS }, (_, index) => {
      const shot = shotAt((index + 0.5) / THUMBNAILS);
      return make("div", shot && withAttributes(make("img"), { src: shot[1], alt: "" }));
    });
    const track = addTrack("Screenshots", "screenshots", thumbnails);
    const preview = byId("preview");
    track.onpointermove = ({ clientX }) => {
      const { left, width, bottom } = track.getBoundingClientRect();
      const shot = shotAt((clientX - left) / width);
      preview.hidden = !shot;
      if (!shot) return;
      preview.src = shot[1];
      preview.style.top = `${bottom + 4}px`;
      preview.style.left = `${clamp(clientX - preview.width / 2, 0, innerWidth - preview.width)}px`;
    };
    track.onpointerleave = () => (preview.hidden = true);
  }

  // Each has its own line, and those that are close together share the last one's label.
  function flags() {
    let names = [];
    return milestones.map(({ ms, name, text }, index) => {
      names.push(name);
      const isLast = (milestones[index + 1]?.ms ?? Infinity) - ms > span / 20;
      const flag = make("span.milestone", isLast && names.join(", "));
      if (isLast) names = [];
      flag.title = text;
      const isNearTheEnd = ms - start > 0.85 * span;
      if (isNearTheEnd) flag.classList.add("leftward");
      flag.style[isNearTheEnd ? "right" : "left"] =
        isNearTheEnd ? percent(start + span - ms, span) : place(ms);
      return flag;
    });
  }

  // Each goes in the first row that is free, or else in the one that is free soonest.
  function requestBars() {
    const freeFrom = Array(REQUEST_ROWS).fill(-Infinity);
    return requests.map((request) => {
      const { start_ms, duration_ms } = request.target;
      const free = freeFrom.findIndex((ms) => ms <= start_ms);
      const row = free >= 0 ? free : freeFrom.indexOf(Math.min(...freeFrom));
      freeFrom[row] = Math.max(freeFrom[row], start_ms + duration_ms);
      const element = bar("request", request);
      element.style.top = percent(row, REQUEST_ROWS);
      return element;
    });
  }

  if (screenshots.length) addScreenshots();
  if (milestones.length || interactions.length) {
    const bars = interactions.map((each) => bar("interaction", each));
    addTrack("Milestones, slow input", "milestones", [...bars, ...flags()]);
  }
  if (requests.length) addTrack("Requests", "requests", requestBars());
}
