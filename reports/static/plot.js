// What every plot shares: its colours, its legend, and a zoom that outlasts new data.
"use strict";

const drawn = new WeakMap();
/** By the plot's section: the range of each axis that a person has zoomed. */
const zooms = new Map();
let dragged = null;

addEventListener("pointerdown", ({ target }) => (dragged = target.closest?.(".plot")), true);
for (const end of ["pointerup", "pointercancel", "blur"])
  addEventListener(end, () => (dragged = null));

const colour = (tone) => getComputedStyle(document.body).getPropertyValue(`--${tone}`).trim();

function axis(options) {
  const rule = colour("rule");
  return { gridcolor: rule, zeroline: false, automargin: true, fixedrange: true, ...options };
}

/** Zooming by a drag would take scrolling away from a finger. */
const zoomable = () => ({ fixedrange: !matchMedia("(pointer: fine)").matches });

function plot(id, traces, layout) {
  const target = find(`#${id} .plot`);
  const full = {
    width: target.clientWidth,
    height: target.clientHeight,
    margin: { l: 4, r: 4, t: 8, b: 4 },
    font: { family: "system-ui, sans-serif", size: 12, color: colour("muted") },
    hoverlabel: { bgcolor: colour("card"), font: { color: colour("ink") }, align: "left" },
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    showlegend: false,
    ...layout,
  };
  for (const [name, range] of Object.entries(zooms.get(id) ?? {}))
    full[name] = { ...full[name], range: [...range], autorange: false };
  // Drawing again would cost time, and take away the label under the pointer.
  const key = JSON.stringify([traces, full]);
  if (drawn.get(target) === key || target === dragged) return;
  const isNew = !drawn.has(target);
  drawn.set(target, key);
  delete target.dataset.empty;
  Plotly.react(target, traces, full, {
    displayModeBar: false,
    typesetMath: false,
    doubleClick: false,
    showTips: false,
  });
  if (isNew) rememberZooms(id, target);
}

function showEmpty(id, message) {
  const target = find(`#${id} .plot`);
  if (drawn.delete(target)) Plotly.purge(target);
  zooms.delete(id);
  target.dataset.empty = message;
  find(`#${id} .legend`)?.replaceChildren();
}

/** Each entry is [sign, tone, words]. */
function legend(id, entries) {
  const item = ([sign, tone, words]) => element("li", "", element("b", tone, sign), words);
  fill(find(`#${id} .legend`), entries.map(item));
}

function rememberZooms(id, target) {
  target.on("plotly_relayout", (change) => {
    for (const name of ["xaxis", "yaxis"]) {
      const range = [0, 1].map((end) => change[`${name}.range[${end}]`]);
      if (range.some((end) => end !== undefined))
        zooms.set(id, { ...zooms.get(id), [name]: [...target.layout[name].range] });
    }
  });
  target.on("plotly_doubleclick", () => {
    zooms.delete(id);
    drawn.set(target, null);
    setTimeout(drawPlots);
  });
}
