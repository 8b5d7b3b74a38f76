// Keeps the page's `data-live` element current by fetching the page again, so there is one template for both.
// `data-poll` on it does so every few seconds. Links inside `data-in-place`, and a `data-filters` form,
// change the address and refresh without leaving the page. `data-in-place` may name the element that changes.

import { morph } from "./morph.js";
import { ask, SIGNED_OUT } from "./requests.js";

const POLL_MS = 3000;
const SHORTEST_PAUSE_MS = 300;

const live = document.querySelector("[data-live]");
let wanted = false;
let busy = false;

/** Asks for a refresh. Calls that come while one is under way become one more. */
export async function refresh() {
  wanted = true;
  if (busy) return;
  busy = true;
  while (wanted && !document.hidden) {
    wanted = false;
    const started = performance.now();
    const loaded = await load();
    wanted ||= !loaded;
    // A slow page is asked for less often, which leaves the server time for the trials.
    const pause = loaded ? Math.max(SHORTEST_PAUSE_MS, 2 * (performance.now() - started)) : POLL_MS;
    await new Promise((resolve) => setTimeout(resolve, pause));
  }
  busy = false;
}

let newestRequest = 0;

async function load() {
  const request = ++newestRequest;
  let page;
  let why = "";
  try {
    const response = await ask(location.href, { headers: { "X-Refresh": "1" } });
    page = new DOMParser().parseFromString(await response.text(), "text/html");
  } catch ({ message }) {
    if (message === SIGNED_OUT) location.reload();
    why = message;
  }
  if (request !== newestRequest) return true;
  const fresh = page?.getElementById(live.id);
  Object.assign(document.getElementById("offline"), {
    hidden: Boolean(fresh),
    textContent: fresh ? "" : `This page may be out of date. ${why}`,
  });
  if (!fresh) return false;
  morph(live, fresh);
  document.title = page.title;
  window.htmx.process(live);
  document.dispatchEvent(new Event("refreshed"));
  return true;
}

async function followInPlace(event) {
  const link = event.target.closest("[data-in-place] a[href]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  const changing = document.getElementById(link.closest("[data-in-place]").dataset.inPlace);
  history.pushState(null, "", link.href);
  await load();
  if (changing?.getBoundingClientRect().top > innerHeight * 0.7) changing.scrollIntoView();
}

function applyFilters(event) {
  const form = event.target.closest("[data-filters]");
  if (!form) return;
  event.preventDefault();
  const query = new URLSearchParams([...new FormData(form)].filter(([, value]) => value.trim()));
  history.replaceState(null, "", query.size ? `?${query}` : location.pathname);
  refresh();
}

if (live) {
  live.addEventListener("click", followInPlace);
  live.addEventListener("input", applyFilters);
  live.addEventListener("submit", applyFilters);
  addEventListener("popstate", load);
  document.addEventListener("visibilitychange", () => wanted && refresh());
  if ("poll" in live.dataset) setInterval(refresh, POLL_MS);
}
