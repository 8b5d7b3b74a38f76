// Fills the Workspace tab. What it shows is in the URL: `view`, `file` and `named`.

import { morph } from "./morph.js";
import { ask, notLoaded } from "./requests.js";

const KEYS = ["view", "file", "named"];
const RETRY_MS = 2000;

let wanted;
let loading = false;

/** `version` differs whenever the same address may give something new. */
export function showWorkspace(address, version) {
  wanted = { address, version };
  update();
}

// One request at a time, so that a key held down costs no more than the server can answer.
async function update() {
  const tab = document.getElementById("workspace");
  if (!tab || !wanted || loading) return;
  const query = new URLSearchParams([...new URLSearchParams(location.search)].filter(([key]) => KEYS.includes(key)));
  const address = `${wanted.address}?${query}`;
  const key = address + wanted.version;
  if (tab.shows === key) return;
  loading = true;
  try {
    const response = await ask(address);
    const fresh = new DOMParser().parseFromString(await response.text(), "text/html").body.firstElementChild;
    if (tab.firstElementChild) morph(tab.firstElementChild, fresh);
    else tab.replaceChildren(fresh);
    tab.shows = key;
  } catch ({ message }) {
    tab.textContent = notLoaded("The workspace", message);
    tab.shows = "";
    await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
  }
  loading = false;
  update();
}

function choose(chosen) {
  const url = new URL(location);
  for (const key of KEYS) {
    if (chosen.get(key)) url.searchParams.set(key, chosen.get(key));
    else url.searchParams.delete(key);
  }
  history.replaceState(null, "", url);
  update();
}

document.addEventListener("click", (event) => {
  const link = event.target.closest("#workspace [data-view]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  choose(new URL(link.href).searchParams);
});
document.addEventListener("input", ({ target }) => {
  if (target.id === "workspace-named") choose(new URLSearchParams({ view: "files", named: target.value }));
});
