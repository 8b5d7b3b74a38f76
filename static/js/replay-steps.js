// The steps that are on the page: one unbroken run of them, however long the trace is.
// A step's rank is its place, from 1, among those that the filter shows. Without a filter it is its number.

import { ask, notLoaded } from "./requests.js";

const MOST_STEPS = 200;
const LOAD_WITHIN_PX = 600;

const numberOf = (element) => Number(element?.dataset.step ?? 0);

function parse(html) {
  const template = document.createElement("template");
  template.innerHTML = html;
  return [...template.content.children];
}

export const oncePainted = (action) => requestAnimationFrame(() => setTimeout(action));

export function setOpen(step, open) {
  step.classList.toggle("open", open);
  for (const button of step.querySelectorAll("[data-open]")) button.setAttribute("aria-expanded", open);
}

export class StepList {
  #loading = Promise.resolve();
  #wanted = 0;
  #shown = null;
  #ranks = null;
  #filterings = 0;
  #jumping = 0;
  // What the socket brought during a request, whose answer may be older.
  #arrivedMeanwhile = null;

  constructor({ scroller, list, url, size, screenful, total, onChange, onTrouble }) {
    Object.assign(this, { scroller, list, url, size, screenful, total, onChange, onTrouble });
    scroller.addEventListener("scroll", () => this.loadWhatIsNear(), { passive: true });
  }

  get first() {
    return this.#rankOfElement(this.list.firstElementChild);
  }

  get last() {
    return this.#rankOfElement(this.list.lastElementChild);
  }

  get #count() {
    return this.#shown?.length ?? this.total;
  }

  get distanceToEnd() {
    return this.scroller.scrollHeight - this.scroller.clientHeight - this.scroller.scrollTop;
  }

  element(number) {
    return this.list.children[this.#rankOf(number) - this.first];
  }

  /** The shown step at `number` or after it (before it, if `direction` is negative), or else the outermost. */
  nearest(number, direction = 1) {
    const shown = this.#shown;
    if (!shown?.length) return Math.min(Math.max(number, 1), this.total);
    if (direction < 0) return shown.findLast((step) => step <= number) ?? shown[0];
    return shown.find((step) => step >= number) ?? shown.at(-1);
  }

  /** Shows only those steps, or all for null. The list is emptied, unless steps were only added at the end. */
  filter(shown) {
    const goesOn = shown && this.#shown ? this.#shown.every((step, index) => shown[index] === step) : shown === this.#shown;
    this.#shown = shown;
    this.#ranks = shown && new Map(shown.map((step, index) => [step, index + 1]));
    if (goesOn) return;
    this.#filterings++;
    this.list.replaceChildren();
  }

  /** Loads the step if need be, and calls `show` with it unless another one is wanted by then. */
  reveal(number, show) {
    this.#wanted = number;
    if (this.element(number)) return show(this.element(number));
    this.#jumping++;
    this.#inTurn(async () => {
      this.#jumping--;
      const rank = this.#rankOf(number);
      if (this.#wanted !== number || !rank) return;
      if (rank === this.last + 1) await this.#load(rank, rank + this.size - 1);
      else if (rank === this.first - 1) await this.#load(rank - this.size + 1, rank);
      else if (!this.element(number)) {
        // Only a screenful, to be quick. What lies around it follows once that is painted.
        const first = Math.max(1, Math.min(rank - this.screenful / 2 + 1, this.#count - this.screenful + 1));
        await this.#load(first, first + this.screenful - 1);
      }
      if (this.#wanted === number && this.element(number)) show(this.element(number));
      oncePainted(() => this.loadWhatIsNear());
    });
  }

  /** Takes in a frame's steps and returns their elements. New ones are kept if there is room, or `following`. */
  receive(steps, following) {
    const elements = steps.flatMap(({ html }) => parse(html));
    this.total = Math.max(this.total, ...elements.map(numberOf));
    this.#arrivedMeanwhile?.push(...elements);
    this.#keepingPlace(() => {
      for (const element of elements) {
        const fits = following || this.list.childElementCount < MOST_STEPS;
        if (fits && this.#rankOfElement(element) === this.last + 1) this.list.append(element);
        else this.#update(element);
      }
      this.#trim("firstElementChild");
    });
    return elements;
  }

  loadWhatIsNear() {
    const gap = () => {
      if (this.first > 1 && this.scroller.scrollTop < LOAD_WITHIN_PX) return [this.first - this.size, this.first - 1];
      if (this.last < this.#count && this.distanceToEnd < LOAD_WITHIN_PX) return [this.last + 1, this.last + this.size];
    };
    if (!gap() || this.#arrivedMeanwhile) return;
    this.#inTurn(async () => {
      // Once for each end. A step that is wanted and still missing goes first.
      for (let ends = 2; ends && gap() && !this.#jumping; ends--) await this.#load(...gap());
    });
  }

  #rankOf(number) {
    return this.#ranks ? this.#ranks.get(number) : number;
  }

  #rankOfElement(element) {
    return this.#rankOf(numberOf(element)) ?? 0;
  }

  #inTurn(job) {
    this.#loading = this.#loading.then(job).catch(({ message }) => this.onTrouble(notLoaded("Steps", message)));
  }

  async #load(first, last) {
    this.#arrivedMeanwhile = [];
    try {
      const [from, filterings] = [Math.max(1, first), this.#filterings];
      const query = this.#shown ? `steps=${this.#shown.slice(from - 1, last)}` : `first=${from}&last=${last}`;
      const response = await ask(`${this.url}?${query}`);
      const elements = parse(await response.text());
      if (filterings !== this.#filterings) return;
      this.#keepingPlace(() => {
        this.#insert(elements);
        for (const element of this.#arrivedMeanwhile) {
          if (this.#rankOfElement(element) === this.last + 1) this.list.append(element);
          else this.#update(element);
        }
      });
      this.onTrouble("");
    } finally {
      this.#arrivedMeanwhile = null;
    }
  }

  #insert(elements) {
    if (!elements.length) return;
    const { first, last } = this;
    if (this.#rankOfElement(elements[0]) > last + 1 || this.#rankOfElement(elements.at(-1)) < first - 1) {
      this.list.replaceChildren(...elements);
      return;
    }
    this.list.prepend(...elements.filter((element) => this.#rankOfElement(element) < first));
    this.list.append(...elements.filter((element) => this.#rankOfElement(element) > last));
    this.#trim(this.first < first ? "lastElementChild" : "firstElementChild");
  }

  #update(element) {
    const old = this.element(numberOf(element));
    if (!old || Number(old.dataset.seq) >= Number(element.dataset.seq)) return;
    setOpen(element, old.classList.contains("open"));
    old.replaceWith(element);
  }

  #trim(end) {
    while (this.list.childElementCount > MOST_STEPS) this.list[end].remove();
  }

  #keepingPlace(change) {
    const top = this.scroller.scrollTop;
    const anchor = [...this.list.children].find((step) => step.offsetTop + step.offsetHeight > top);
    const before = anchor?.offsetTop;
    change();
    const moved = anchor && this.element(numberOf(anchor))?.offsetTop - before;
    if (moved) this.scroller.scrollTop = top + moved;
    this.onChange();
  }
}
