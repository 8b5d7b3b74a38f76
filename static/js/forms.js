// A second click on "Start" would pay for a second run.
const sent = new Set();

document.addEventListener("submit", (event) => {
  if (event.defaultPrevented) return;
  if (sent.has(event.target)) return event.preventDefault();
  sent.add(event.target);
  event.submitter?.setAttribute("aria-disabled", "true");
});

// The Back button may bring a page back as it was left.
addEventListener("pageshow", () => {
  for (const form of sent) form.querySelector("[aria-disabled]")?.removeAttribute("aria-disabled");
  sent.clear();
});

const note = document.getElementById("note");
if (note) {
  const status = document.getElementById("note-status");
  note.addEventListener("input", () => (status.textContent = "Not saved yet"));
  note.addEventListener("keydown", (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) event.target.form.requestSubmit();
  });
}
