// Draws each `data-chart` from the figure inside it. Plotly is large, so it waits until the page has loaded
// and a chart is about to come into view. The others are then drawn too, so that the page prints whole.

import { NO_ANSWER, notLoaded } from "./requests.js";

const PLOTLY_URL = new URL("../plotly/plotly.min.js", import.meta.url);
const CONFIG = { displayModeBar: false, responsive: true };

const drawn = new WeakMap();
let loading;

function plotly() {
  loading ??= new Promise((resolve, reject) => {
    const script = Object.assign(document.createElement("script"), { src: PLOTLY_URL, onerror: reject });
    script.onload = () => resolve(window.Plotly);
    document.head.append(script);
  });
  return loading;
}

function inTheme(json) {
  const style = getComputedStyle(document.body);
  const figure = JSON.parse(json, (key, value) =>
    key.endsWith("color") ? style.getPropertyValue(value).trim() : value,
  );
  figure.layout.font.family = figure.layout.hoverlabel.font.family = style.fontFamily;
  return figure;
}

async function draw(chart) {
  const Plotly = await plotly().catch(() => null);
  const plot = chart.querySelector(".plot");
  if (!Plotly) {
    plot.classList.add("chart-waiting", "muted");
    plot.textContent = notLoaded("The chart", NO_ANSWER);
    return;
  }
  const json = chart.querySelector("script").textContent;
  const state = [document.documentElement.dataset.theme, plot.clientWidth, json].join();
  if (drawn.get(plot) === state || !plot.isConnected) return;
  const first = !drawn.has(plot);
  drawn.set(plot, state);
  await Plotly.react(plot, { ...inTheme(json), config: CONFIG });
  if (!first) return;
  plot.on("plotly_click", ({ points }) => location.assign(points[0].customdata));
  plot.on("plotly_hover", () => plot.classList.add("pointing"));
  plot.on("plotly_unhover", () => plot.classList.remove("pointing"));
}

const charts = () => document.querySelectorAll("[data-chart]");
const watcher = new IntersectionObserver(
  (seen) => {
    if (!seen.some((chart) => chart.isIntersecting)) return;
    watcher.disconnect();
    charts().forEach(draw);
  },
  { rootMargin: "200px" },
);
const drawAll = () => charts().forEach((chart) => (loading ? draw(chart) : watcher.observe(chart)));

document.addEventListener("refreshed", drawAll);
document.addEventListener("themechange", drawAll);
if (document.readyState === "complete") drawAll();
else addEventListener("load", drawAll);
