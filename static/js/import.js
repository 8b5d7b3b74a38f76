// Sends what is dropped anywhere on the page, folders included. The form works without this.

import { NO_ANSWER, SIGNED_OUT, whyRefused } from "./requests.js";

const form = document.getElementById("drop");
const MOST_FILES = 1000;

function tell(text, tone) {
  const notice = Object.assign(document.createElement("p"), { className: `notice ${tone}`, textContent: text });
  document.getElementById("imported").replaceChildren(notice);
}

async function filesIn(entry) {
  if (entry.isFile) return [[entry.fullPath.slice(1), await new Promise((done, fail) => entry.file(done, fail))]];
  const reader = entry.createReader();
  const files = [];
  for (;;) {
    const batch = await new Promise((done, fail) => reader.readEntries(done, fail));
    if (!batch.length) return files;
    for (const child of batch) files.push(...(await filesIn(child)));
  }
}

async function send(files) {
  const largest = Number(form.dataset.largestMb);
  if (files.length > MOST_FILES) return tell(`That is over ${MOST_FILES} files. Zip the folder first.`, "fail");
  if (files.reduce((sum, [, file]) => sum + file.size, 0) > largest * 1e6) {
    return tell(`That is over ${largest} MB. Use evalweb trace import instead.`, "fail");
  }
  tell("Importing…", "info");
  const body = new FormData();
  body.set("csrfmiddlewaretoken", form.elements.csrfmiddlewaretoken.value);
  body.set("paths", JSON.stringify(files.map(([path]) => path)));
  for (const [, file] of files) body.append("files", file);
  const response = await fetch(form.action, { method: "POST", body }).catch(() => null);
  if (!response) throw new Error(NO_ANSWER);
  const page = await response.text();
  const report = new DOMParser().parseFromString(page, "text/html").getElementById("imported");
  if (!report) throw new Error(response.redirected ? SIGNED_OUT : whyRefused(response.status, page));
  document.getElementById("imported").replaceChildren(...report.childNodes);
}

const failed = (error) => tell(`The files could not be sent. ${error.message}`, "fail");

document.addEventListener("dragover", (event) => {
  event.preventDefault();
  form.classList.add("over");
});
document.addEventListener("dragleave", () => form.classList.remove("over"));
document.addEventListener("drop", (event) => {
  event.preventDefault();
  form.classList.remove("over");
  // The items can be read only while the event lasts.
  const found = [...event.dataTransfer.items].filter((item) => item.kind === "file").map((item) => {
    const entry = item.webkitGetAsEntry();
    return entry?.isDirectory ? filesIn(entry) : [[item.getAsFile().name, item.getAsFile()]];
  });
  if (found.length) Promise.all(found).then((lists) => send(lists.flat())).catch(failed);
});
form.addEventListener("submit", (event) => {
  event.preventDefault();
  send([...form.elements.files.files].map((file) => [file.name, file])).catch(failed);
});
