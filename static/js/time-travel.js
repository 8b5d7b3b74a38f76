// Snapshots on the replay page: the steps' badges, the verifier's strip, and the bar under the timeline.

import { placeOf } from "./replay.js";
import { showWorkspace } from "./workspace-tab.js";

const [VERIFYING_POLL_MS, LIVE_POLL_MS] = [700, 2000];

const byId = (id) => document.getElementById(id);
const [replay, bar, strip, button] = ["replay", "travel", "verdict-strip", "verify-steps"].map(byId);
const { url, traceUrl, csrf } = bar.dataset;

let state = { snapshots: [], verified: 0, to_verify: 0, refusal: null };
let version = "";
let trouble = "";
let timer;
let newestRequest = 0;

const verifying = () => state.verified < state.to_verify;
const count = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;

function element(tag, className, text, more = {}) {
  return Object.assign(document.createElement(tag), { className, textContent: text }, more);
}

function stepsOf({ step, covers }) {
  return covers.length > 1 ? `steps ${covers[0]}–${step}` : `step ${step}`;
}

function badgesOf(step) {
  return state.snapshots.filter((each) => each.number && each.step === step).flatMap((each) => {
    const together = each.covers.length > 1 ? ` in ${stepsOf(each)}` : "";
    const text = each.file_count ? `${count(each.file_count, "file")} changed${together}` : "snapshots end here";
    const changed = element("a", "badge changed", text, { href: `?step=${step}&tab=workspace` });
    changed.dataset.tab = "workspace";
    if (!each.turn) return [changed];
    return [changed, element("span", `badge ${each.verdict.outcome}`, `verifier ${each.turn} from here`)];
  });
}

function drawBadges() {
  const changed = new Set(state.snapshots.map(({ step }) => step));
  for (const step of replay.querySelectorAll(".step[data-step]")) {
    const number = Number(step.dataset.step);
    if (!changed.has(number) || step.drawnFor === version) continue;
    step.drawnFor = version;
    step.querySelector(".travel-badges")?.remove();
    const badges = element("span", "travel-badges", "");
    badges.append(...badgesOf(number));
    (step.querySelector(".step-title") ?? step.querySelector(".step-body")).append(badges);
  }
}

function drawStrip() {
  if (!state.to_verify) return strip.replaceChildren();
  const [line, frame] = [byId("timeline"), bar].map((each) => each.getBoundingClientRect());
  const [left, top] = [line.left - frame.left, line.bottom - frame.top];
  Object.assign(strip.style, { left: `${left}px`, top: `${top}px`, width: `${line.width}px` });
  const outcomeOf = ({ verdict }) => (verdict ? (verdict.outcome ?? "running") : "unknown");
  const shown = state.snapshots;
  const starts = shown.filter((each, index) => !index || outcomeOf(each) !== outcomeOf(shown[index - 1]));
  strip.replaceChildren(...starts.map((each, index) => {
    const [from, to] = [each.step ? placeOf(each.step) : 0, starts[index + 1] ? placeOf(starts[index + 1].step) : 1];
    const span = element("span", outcomeOf(each), "", { title: each.flaw ?? each.verdict?.message ?? "" });
    Object.assign(span.style, { left: `${from * 100}%`, width: `${(to - from) * 100}%` });
    return span;
  }));
}

function summary() {
  const { snapshots, verified, to_verify: total } = state;
  if (trouble) return [element("span", "toned warn", trouble)];
  if (!total) {
    const changes = snapshots.filter((each) => each.number && each.file_count).length;
    const refused = replay.classList.contains("live") ? "" : (state.refusal ?? "");
    return [`${changes ? `The workspace changed ${count(changes, "time")}.` : "No step changed a file."} ${refused}`];
  }
  const parts = snapshots.filter(({ turn }) => turn).map((each) =>
    element("a", `badge ${each.verdict.outcome}`, `${each.turn} from ${stepsOf(each)}`, {
      href: `?step=${each.step}&tab=workspace`,
    }));
  if (verifying()) {
    const holdups = state.holdups.map(({ title, lacks }) => [title, ...lacks.map(({ need }) => `It needs ${need}.`)].join(" "));
    const link = element("a", "", "See the workers", { href: "/workers/" });
    return [element("span", "badge running", `verifying: ${verified} of ${total}`), ...parts, ...holdups, ...(holdups.length ? [link] : [])];
  }
  const known = snapshots.filter(({ verdict }) => ["pass", "fail"].includes(verdict?.outcome));
  if (known.length && !parts.length) {
    const { outcome } = known[0].verdict;
    const where = known.length < snapshots.length ? "wherever it ran" : "at every step";
    parts.push(element("span", `badge ${outcome}`, `${outcome === "pass" ? "passes" : "fails"} ${where}`));
  }
  const unknown = snapshots.filter((each) => !known.includes(each));
  if (unknown.length) {
    parts.push(`${count(unknown.length, "snapshot")} not verified. ${unknown[0].flaw ?? unknown[0].verdict?.message ?? ""}`);
  }
  return [element("span", "", "Verifier"), ...parts];
}

function draw() {
  bar.hidden = !state.snapshots.length;
  byId("travel-summary").replaceChildren(...summary());
  button.disabled = Boolean(state.refusal) || verifying();
  button.textContent = state.to_verify && !verifying() ? "Verify again" : "Verify the steps";
  drawBadges();
  drawStrip();
}

function follow() {
  const step = Number(replay.dataset.current);
  byId("rerun").href = `${traceUrl}steps/${step}/rerun/`;
  showWorkspace(`${traceUrl}steps/${step}/workspace/`, version);
}

async function load(address = url, options = {}) {
  clearTimeout(timer);
  const request = ++newestRequest;
  let again = true;
  try {
    const response = await fetch(address, { redirect: "error", ...options });
    const text = await response.text();
    if (request !== newestRequest) return;
    const before = [version, trouble].join();
    if (response.ok) [state, version, trouble] = [JSON.parse(text), text, ""];
    else trouble = JSON.parse(text).detail;
    again = verifying() || replay.classList.contains("live");
    if (before !== [version, trouble].join()) draw();
    follow();
  } catch {
    // The player says that the connection is lost.
  }
  if (again && request === newestRequest) timer = setTimeout(load, verifying() ? VERIFYING_POLL_MS : LIVE_POLL_MS);
}

byId("timeline").closest(".player").append(bar);
button.addEventListener("click", () => load(`${url}/verify`, { method: "POST", headers: { "X-CSRFToken": csrf } }));
replay.addEventListener("frame", ({ detail }) => detail.ended && load());
// A badge opens the Workspace tab, which is to show that badge's step.
replay.addEventListener("click", ({ target }) => target.closest(".travel-badges a")?.closest(".step").click(), true);
document.addEventListener("replay:step", follow);
document.addEventListener("replay:timeline", drawStrip);
new ResizeObserver(drawStrip).observe(byId("timeline"));
new MutationObserver(drawBadges).observe(byId("steps"), { childList: true });
new MutationObserver(follow).observe(replay, { childList: true });
load();
