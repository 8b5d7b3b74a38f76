// What the page loads only when it is asked for: model calls, their requests, and the rest of long output.

import { ask, notLoaded } from "./requests.js";

const PAUSE_MS = 80;
const LIVE_MS = 1000;

const note = (text) => Object.assign(document.createElement("p"), { className: "side-note", textContent: text });

/** Shows the HTML at `data-url`. With `data-per-step`, that of the current step. */
class TracePart extends HTMLElement {
  #timer = null;
  #request = 0;
  #html;

  connectedCallback() {
    this.listening = new AbortController();
    const { signal } = this.listening;
    const soon = (delay) => (this.#timer ??= setTimeout(() => this.#load(), delay));
    if ("perStep" in this.dataset) document.addEventListener("replay:step", () => soon(PAUSE_MS), { signal });
    const onFrame = ({ detail }) => detail.events.some(({ kind }) => kind === "model_call") && soon(LIVE_MS);
    document.getElementById("replay").addEventListener("frame", onFrame, { signal });
    this.#load();
  }

  disconnectedCallback() {
    this.listening.abort();
  }

  async #load() {
    this.#timer = null;
    const request = ++this.#request;
    const step = document.getElementById("replay").dataset.current;
    const html = await ask(`${this.dataset.url}?step=${step}`)
      .then((response) => response.text())
      .catch(({ message }) => note(notLoaded("This part", message)).outerHTML);
    if (request === this.#request && html !== this.#html) this.innerHTML = this.#html = html;
  }
}
customElements.define("trace-part", TracePart);

const LONGEST_REQUEST = 300_000;

async function loadRequest(button) {
  const text = await (await ask(button.dataset.request)).text();
  const shown = Object.assign(document.createElement("pre"), { className: "boxed" });
  // Its end holds what is new.
  shown.textContent = text.length > LONGEST_REQUEST ? `…\n${text.slice(-LONGEST_REQUEST)}` : text;
  button.parentElement.after(shown);
  button.remove();
}

async function loadOutput(button) {
  const from = Number(button.dataset.from ?? 0);
  const { html, next } = await (await ask(`${button.dataset.output}?from=${from}`)).json();
  const shown = button.parentElement.previousElementSibling.querySelector("pre");
  if (!from) shown.replaceChildren();
  shown.insertAdjacentHTML("beforeend", html);
  if (next === null) return button.remove();
  button.dataset.from = next;
  button.textContent = "Load more";
}

document.addEventListener("click", async ({ target }) => {
  const button = target.closest("[data-request], [data-output]");
  if (!button) return;
  button.disabled = true;
  try {
    await (button.dataset.request ? loadRequest : loadOutput)(button);
  } catch {
    button.textContent = "Could not be loaded. Try again";
  }
  button.disabled = false;
});
