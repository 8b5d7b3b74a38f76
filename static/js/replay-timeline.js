// A segment for each step, or for each 2, 4, 8… steps once they would be too many. Its width is its time.

const MARKS_BY_WEIGHT = ["skill", "edit", "error", "denied"];
// This much of the width is shared out evenly, so that a quick step can still be seen and picked.
const EVEN_SHARE = 0.3;

function duration(seconds) {
  return seconds < 60 ? `${seconds.toFixed(1)}s` : `${Math.floor(seconds / 60)}m ${Math.floor(seconds % 60)}s`;
}

/** Setting one to the value that it has would still make the browser work out its style again. */
function setAttributes(element, values) {
  for (const [name, value] of Object.entries(values)) if (element.getAttribute(name) !== value) element.setAttribute(name, value);
}

const weight = (marked) => MARKS_BY_WEIGHT.indexOf(marked?.mark);

export class Timeline {
  #size = 1;
  // By segment: the first of its steps that has its weightiest mark.
  #marked = new Map();
  // By step: when it began.
  #starts = new Map();
  #layout;

  constructor({ element, mostSegments, onPick }) {
    Object.assign(this, { element, mostSegments });
    const pick = ({ clientX }) => {
      const passed = [...element.children].filter((segment) => segment.getBoundingClientRect().left <= clientX);
      const index = Math.max(0, passed.length - 1);
      onPick(this.#marked.get(index)?.step ?? index * this.#size + 1);
    };
    element.addEventListener("pointerdown", (event) => {
      element.setPointerCapture(event.pointerId);
      pick(event);
    });
    element.addEventListener("pointermove", (event) => element.hasPointerCapture(event.pointerId) && pick(event));
  }

  mark(step, mark) {
    const known = this.#marked.get(this.#indexOf(step));
    const heavier = weight({ mark }) - weight(known);
    if (heavier > 0 || (heavier === 0 && step < known?.step)) this.#marked.set(this.#indexOf(step), { step, mark });
  }

  began(step, at) {
    this.#starts.set(step, at);
  }

  draw(current, total) {
    while (total > this.#size * this.mostSegments) this.#mergePairs();
    const { element } = this;
    const count = Math.ceil(total / this.#size);
    while (element.childElementCount > count) element.lastChild.remove();
    while (element.childElementCount < count) element.append(document.createElement("span"));
    const seconds = Array.from({ length: count }, (_, index) => this.#seconds(index, total));
    const whole = seconds.reduce((sum, part) => sum + part, 0);
    [...element.children].forEach((segment, index) => {
      segment.style.flexGrow = 1000 * (EVEN_SHARE / count + (whole && ((1 - EVEN_SHARE) * seconds[index]) / whole));
      const [first, last] = [index * this.#size + 1, Math.min(total, (index + 1) * this.#size)];
      const mark = this.#marked.get(index)?.mark ?? "";
      const time = seconds[index] >= 0.05 ? ` (${duration(seconds[index])})` : "";
      setAttributes(segment, {
        "data-mark": mark,
        class: current > last ? "" : current >= first ? "current" : "ahead",
        title: (first === last ? `Step ${first}` : `Steps ${first}–${last}`) + (mark && `: ${mark}`) + time,
      });
    });
    element.classList.toggle("dense", count > 48);
    element.setAttribute("aria-valuenow", current);
    element.setAttribute("aria-valuemax", total);
    if (this.#layout === `${total} ${whole}`) return;
    this.#layout = `${total} ${whole}`;
    document.dispatchEvent(new CustomEvent("replay:timeline"));
  }

  placeOf(step) {
    const place = Math.max(0, step - 1) / this.#size;
    const segment = this.element.children[Math.floor(place)];
    if (!segment) return 1;
    const [whole, part] = [this.element.getBoundingClientRect(), segment.getBoundingClientRect()];
    return (part.left - whole.left + (place % 1) * part.width) / whole.width;
  }

  /** Until the next segment began. Clocks can disagree, and a time can be missing. */
  #seconds(index, total) {
    const first = index * this.#size + 1;
    return Math.max(0, this.#starts.get(Math.min(first + this.#size, total)) - this.#starts.get(first)) || 0;
  }

  #indexOf(step) {
    return Math.floor((step - 1) / this.#size);
  }

  #mergePairs() {
    const marked = [...this.#marked.values()];
    this.#size *= 2;
    this.#marked.clear();
    for (const { step, mark } of marked) this.mark(step, mark);
  }
}
