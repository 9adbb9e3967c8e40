// Draws a view: once for a report, and every second for the dashboard.
"use strict";

const POLL_MS = 1000;
const TIMEOUT_MS = 8000;
// A busy machine resends a few messages that were only late.
const RESENDING_SHARE = 0.3;
const ENDINGS = {
  finished: ["Finished", "good"],
  timeout: ["Timed out", "warn"],
  interrupted: ["Interrupted", "warn"],
};

let shown = null;
let linkCounts = new Map();

/** Give each link a state. Old counts fade, so a link that has healed stops being marked. */
function judgeLinks(links) {
  const counts = new Map();
  for (const link of links) {
    const key = JSON.stringify([...link.agents].sort());
    const totals = [sum(link.sent), sum(link.resent)];
    const old = linkCounts.get(key) ?? { totals: [0, 0], recent: [0, 0] };
    const recent = totals.map((n, i) => 0.8 * old.recent[i] + Math.max(n - old.totals[i], 0));
    counts.set(key, { totals, recent });
    const [sent, resent] = recent;
    link.state = !link.up ? "down" : resent > 2 + RESENDING_SHARE * sent ? "resending" : "up";
  }
  linkCounts = counts;
}

function setState(text, tone) {
  Object.assign(find("#state"), { textContent: text, className: `pill ${tone}` });
}

/** A total's growth per second over the last few seconds. */
function recentRate({ time_s: times, ...curves }, field, now) {
  const first = Math.max(
    times.findLastIndex((time) => time <= now - 5),
    0,
  );
  const end = now - times.at(-1) > 2 ? now : times.at(-1);
  const growth = curves[field].at(-1) - curves[field][first];
  return end > times[first] ? Math.max(growth, 0) / (end - times[first]) : 0;
}

function drawTiles({ status, curves, run }) {
  const { agents, time_s: now } = status;
  const latest = status.latest ?? { rows: 0, rounds: 0, bytes_sent: 0 };
  // An alarm is about the machine, so its agent counts under its own health too.
  const count = (state) =>
    agents.filter((agent) => agent.health === state || agentState(agent) === state).length;
  const troubles = Object.keys(AGENT_STATES).filter((state) => state !== "ok" && count(state));
  const words = (states) => states.map((state) => countState(count(state), state)).join(", ");
  const unhealthy = words(troubles.filter((state) => state !== "alarm"));
  const alarmed = words(troubles.filter((state) => state === "alarm"));
  const calm = agents.length ? "all well" : "none has joined";
  const rate = (field, format) =>
    run ? "by all agents" : `${format(recentRate(curves, field, now))} a second`;
  const tiles = [
    [
      "Agents healthy",
      `${whole(count("ok"))} of ${whole(agents.length)}`,
      [unhealthy, alarmed].filter(Boolean).join(" · ") || calm,
      AGENT_STATES[troubles[0]]?.tone,
    ],
    ["Rows learned", whole(latest.rows), rate("rows", whole)],
    ["Rounds", whole(latest.rounds), status.started ? `in ${duration(now)}` : "not started"],
    ["Sent", bytes(latest.bytes_sent), rate("bytes_sent", bytes)],
    ["Disagreement", decibels(latest.disagreement_db), "between agents"],
  ];
  if (latest.msd_db != null)
    tiles.push(["Deviation", decibels(latest.msd_db), "from the reference"]);
  fill(find("#tiles"), tiles.map(tile));
  document.title = run ? "Grassroots report" : `${tiles[0][1]} healthy · Grassroots`;
}

function drawRun({ ending, simulated, notes, settings, version, recipe }) {
  setState(...ENDINGS[ending]);
  find("#recipe .hint").textContent = simulated
    ? `With Grassroots ${version}, the same seed and data give the same result.`
    : `With Grassroots ${version}. Real processes differ a little in timing from run to run.`;
  const section = find("#recipe");
  if (recipe.toml)
    section.append("Save as repeat.toml:", element("pre", "", recipe.toml), "Then run:");
  section.append(element("pre", "", recipe.shell ?? recipe.python));
  section.append(...notes.map(remark));
  const entry = ([name, value]) =>
    element(
      "div",
      "",
      element("dt", "", name.replaceAll("_", "-")),
      element("dd", "", shorten(String(value), 200)),
    );
  const set = Object.entries(settings).filter(
    ([name, value]) => value != null && name !== "faults",
  );
  fill(find("#settings dl"), set.sort().map(entry));
}

function draw(view) {
  const { status, model, columns, run } = (shown = view);
  const subject = [
    ...(run ? [run.simulated ? "Simulated run" : "Run with real processes"] : []),
    `${status.settings.method} method`,
    ...(columns ? [counted(columns, "sensor")] : []),
    `${shorten(status.topology, 40)} topology`,
  ];
  find("#subject").textContent = subject.join(" · ");
  fill(
    find("#notices"),
    view.notices.map((notice) => element("li", "", notice)),
  );
  find("main").hidden = false;
  find("#download").hidden = !model;
  for (const section of document.querySelectorAll(".model")) section.hidden = !model;
  drawTiles(view);
  drawTables(status, !run);
  drawPlots();
}

function drawPlots() {
  if (!shown) return;
  const { status, curves, model, graph, columns, run, labels } = shown;
  if (labels) drawTraces(labels.traces);
  drawTopology(status);
  drawCurves(curves, status);
  if (!model) return;
  drawLoadings(model, columns);
  if (!run) drawSensors(graph, columns);
  drawScree(model);
}

async function fetchView() {
  // A relative address would inherit a password typed into the page's own, which fetch refuses.
  const address = new URL("api/view", location.origin + location.pathname);
  const response = await fetch(address, { signal: AbortSignal.timeout(TIMEOUT_MS) });
  return response.ok ? response.json() : null;
}

async function poll() {
  let heard = new Date();
  for (;;) {
    if (!document.hidden) {
      const view = await fetchView().catch(() => null);
      document.body.classList.toggle("stale", !view);
      if (view) {
        heard = new Date();
        setState("Live", "good");
        judgeLinks(view.status.links);
        // One view that cannot be drawn must not end the polling.
        queueMicrotask(() => draw(view));
      } else {
        setState(`No answer since ${heard.toLocaleTimeString()}`, "bad");
        document.title = "No answer · Grassroots";
      }
    }
    await new Promise((resume) => setTimeout(resume, POLL_MS));
  }
}

const resizes = new ResizeObserver(() => requestAnimationFrame(drawPlots));
for (const target of document.querySelectorAll(".plot")) resizes.observe(target);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawPlots);

if (find("#view")) {
  const view = JSON.parse(find("#view").textContent);
  judgeLinks(view.status.links);
  drawRun(view.run);
  if (view.labels) drawLabels(view.labels);
  draw(view);
} else {
  poll();
}
