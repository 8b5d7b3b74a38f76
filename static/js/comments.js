// Sending changes without leaving the page, and the comment form: its draft, its keys and its mentions.

import { NO_ANSWER, SIGNED_OUT, whyRefused } from "./requests.js";

const MOST_SUGGESTIONS = 5;

/** Resolves to why it was refused, or to nothing. */
export async function post(url, body) {
  body.set("csrfmiddlewaretoken", document.querySelector("[name=csrfmiddlewaretoken]").value);
  try {
    const response = await fetch(url, { method: "POST", body, headers: { "X-In-Place": "1" } });
    if (response.status === 204) return "";
    if (response.headers.get("Content-Type")?.startsWith("text/plain")) return await response.text();
    return `Not saved. ${response.redirected ? SIGNED_OUT : whyRefused(response.status, await response.text())}`;
  } catch {
    return `Not saved. ${NO_ANSWER} Try again.`;
  }
}

/** Shows in the top bar what a fresh copy of a page says. */
export function showUnread(count) {
  Object.assign(document.getElementById("unread"), { textContent: count, hidden: count === "0" });
}

/** A draft outlives a look at another task, and a reload. */
export function restoreDraft() {
  const form = document.querySelector("[data-comment]");
  if (form) form.elements.text.value ||= sessionStorage.getItem(form.id) ?? "";
}

function typedName(box) {
  return /(?:^|\s)@([\w.@+-]*)$/.exec(box.value.slice(0, box.selectionStart))?.[1];
}

function noteTyping(form) {
  const box = form.elements.text;
  sessionStorage.setItem(form.id, box.value);
  const typed = typedName(box)?.toLowerCase();
  const names = typed === undefined ? [] : form.dataset.people.split(" ").filter((name) => name.toLowerCase().startsWith(typed));
  const buttons = names.slice(0, MOST_SUGGESTIONS).map((name) => {
    const button = Object.assign(document.createElement("button"), { type: "button", className: "button", textContent: `@${name}` });
    button.addEventListener("click", () => {
      const end = box.selectionStart;
      box.setRangeText(`${name} `, end - (typedName(box) ?? "").length, end, "end");
      box.focus();
      noteTyping(form);
    });
    return button;
  });
  form.querySelector(".suggestions").replaceChildren(...buttons);
}

/** `fields` gives whatever else is sent with a comment. */
export function handleComments(onSent, fields = () => ({})) {
  let sending = false;
  const on = (type, handle) =>
    document.body.addEventListener(type, (event) => {
      const form = event.target.closest("[data-comment]");
      if (form) handle(form, event);
    });

  on("input", noteTyping);
  on("keydown", (form, event) => {
    const suggestion = event.target === form.elements.text && form.querySelector(".suggestions button");
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
    else if (event.key === "Escape") event.target.blur();
    else if (event.key === "Tab" && !event.shiftKey && suggestion) (event.preventDefault(), suggestion.click());
  });
  on("submit", async (form, event) => {
    event.preventDefault();
    if (sending) return;
    sending = true;
    const box = form.elements.text;
    const text = box.value;
    const refusal = await post(form.action, new URLSearchParams({ text, ...fields() }));
    sending = false;
    form.querySelector("[role=alert]").textContent = refusal;
    if (refusal) return;
    // What was typed while it was on its way stays.
    if (box.value.startsWith(text)) box.value = box.value.slice(text.length);
    noteTyping(form);
    onSent();
  });
  restoreDraft();
}
