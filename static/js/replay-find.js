// Find and filter. The server looks through the whole trace; the page highlights what it has loaded.

import { ask, notLoaded } from "./requests.js";

const TYPING_MS = 150;
const LIVE_MS = 1000;
const MOST_HIGHLIGHTS = 2000;

export class Finder {
  #found = [];
  #request = 0;
  #timer = null;

  constructor({ form, list, onResult, onPick, onTrouble }) {
    Object.assign(this, { form, list, onResult, onPick, onTrouble, current: 0 });
    form.addEventListener("input", () => this.#changed());
    form.addEventListener("submit", (event) => event.preventDefault());
    form.addEventListener("click", ({ target }) => {
      const button = target.closest("[data-move]");
      if (button) this.move(Number(button.dataset.move));
    });
    form.elements.find.addEventListener("keydown", (event) => {
      if (event.key === "Enter") this.move(event.shiftKey ? -1 : 1);
      if (event.key === "Escape") {
        event.preventDefault();
        event.target.blur();
      }
    });
  }

  get text() {
    return this.form.elements.find.value;
  }

  get active() {
    return Boolean(this.text || this.form.elements.only.value);
  }

  focus() {
    this.form.elements.find.focus();
    this.form.elements.find.select();
  }

  /** To the next or the previous step that has the text, around the ends. */
  move(direction) {
    const found = direction > 0 ? this.#found : this.#found.toReversed();
    if (found.length) this.onPick(found.find((step) => (step - this.current) * direction > 0) ?? found[0]);
  }

  /** Looks again soon, as a live trace has grown. */
  grown() {
    if (this.active) this.#timer ??= setTimeout(() => this.ask(), LIVE_MS);
  }

  async ask({ jump = false } = {}) {
    this.#timer = null;
    const request = ++this.#request;
    try {
      const query = new URLSearchParams(new FormData(this.form));
      const response = await ask(`${this.form.dataset.url}?${query}`);
      const { found, shown } = await response.json();
      if (request !== this.#request) return;
      this.#found = found;
      this.onResult(shown);
      this.highlight();
      if (jump && found.length) this.onPick(found.find((step) => step >= this.current) ?? found[0]);
    } catch ({ message }) {
      this.onTrouble(notLoaded("The matches", message));
    }
  }

  count(current) {
    this.current = current;
    const [place, total] = [this.#found.indexOf(current) + 1, this.#found.length];
    const words = place ? `${place} of ${total}` : `${total || "No"} ${total === 1 ? "step" : "steps"}`;
    this.form.querySelector("output").textContent = this.text && this.#request ? words : "";
  }

  highlight() {
    if (!this.text) return CSS.highlights?.delete("found");
    const ranges = [...this.list.children].flatMap((step) => this.rangesIn(step)).slice(0, MOST_HIGHLIGHTS);
    CSS.highlights?.set("found", new Highlight(...ranges));
  }

  /** The text may lie across several coloured spans. */
  rangesIn(step) {
    if (!this.text) return [];
    const walker = document.createTreeWalker(step.querySelector(".step-body"), NodeFilter.SHOW_TEXT);
    const nodes = [];
    let whole = "";
    while (walker.nextNode()) {
      nodes.push([walker.currentNode, whole.length]);
      whole += walker.currentNode.data;
    }
    const pattern = new RegExp(this.text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "gi");
    return [...whole.matchAll(pattern)].slice(0, 100).map(({ index, 0: match }) => {
      const range = new Range();
      const [first, firstAt] = nodes.findLast(([, at]) => at <= index);
      const [last, lastAt] = nodes.findLast(([, at]) => at < index + match.length);
      range.setStart(first, index - firstAt);
      range.setEnd(last, index + match.length - lastAt);
      return range;
    });
  }

  #changed() {
    const url = new URL(location);
    for (const [name, value] of new FormData(this.form)) {
      if (value) url.searchParams.set(name, value);
      else url.searchParams.delete(name);
    }
    history.replaceState(null, "", url);
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.ask({ jump: true }), TYPING_MS);
  }
}
