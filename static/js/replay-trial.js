// Keeps the trial's header, reason and side panel up to date, and the panel's tab in the URL.

import { ask, notLoaded } from "./requests.js";
import { follow } from "./socket.js";

const RETRY_MS = 2000;

const { task, socket, revision, panelsUrl } = document.getElementById("trial-head").dataset;
// Each panel as the server sent it. One that has not changed is left alone, with its scroll and open parts.
const sent = new Map();
for (const id of ["trial-head", "trial-reason", "trial-side"]) sent.set(id, document.getElementById(id).outerHTML);
const trouble = document.getElementById("trouble");
let newestRequest = 0;
let complaint;

async function refresh() {
  const request = ++newestRequest;
  const tab = new URLSearchParams(location.search).get("tab") ?? "";
  try {
    const response = await ask(`${panelsUrl}?${new URLSearchParams({ tab })}`);
    const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
    if (request === newestRequest) show(fresh);
    if (trouble.textContent === complaint) trouble.textContent = "";
  } catch ({ message }) {
    trouble.textContent ||= complaint = notLoaded("The side panel", message);
    setTimeout(() => request === newestRequest && refresh(), RETRY_MS);
  }
}

function show(fresh) {
  const focused = document.activeElement.id;
  for (const [id, html] of sent) {
    const panel = fresh.getElementById(id);
    if (panel.outerHTML === html) continue;
    sent.set(id, panel.outerHTML);
    document.getElementById(id).replaceWith(panel);
  }
  document.getElementById(focused)?.focus({ preventScroll: true });
}

const replay = document.getElementById("replay");
replay.addEventListener("click", (event) => {
  const link = event.target.closest("[data-tab]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const url = new URL(location);
  url.searchParams.set("tab", link.dataset.tab);
  history.replaceState(null, "", url);
  refresh();
});
replay.addEventListener("frame", ({ detail: { ended, events } }) => {
  // The patch is stored before the commands that grade it begin.
  if (ended || events.some(({ action }) => action === "setup" || action === "verifier")) refresh();
});
// Sibling trials and later attempts.
follow(`${socket}?running=0`, revision, ({ trials }) => trials.some((trial) => trial.task === task) && refresh());
