// Draws a view: once for a report, and every second for the dashboard.
"use strict";

// A busy machine resends a few messages that were only late.
const RESENDING_SHARE = 0.3;
const ENDINGS = { finished: "Finished", timeout: "Timed out", interrupted: "Interrupted" };

let shown = null;
let linkCounts = new Map();

/** Mark the links that are resending or impaired. A report judges them by the whole run. The
 * dashboard goes by what it has itself seen lately, so old loss is not shown as present. */
function judgeLinks(links, live) {
  const counts = new Map();
  for (const link of links) {
    const key = JSON.stringify([...link.agents].sort());
    const totals = [sum(link.sent), sum(link.resent)];
    const old = linkCounts.get(key) ?? { totals: live ? totals : [0, 0], recent: [0, 0] };
    const recent = totals.map((n, i) => 0.7 * old.recent[i] + Math.max(n - old.totals[i], 0));
    // Until both ends have reported, the totals are only a part of the link's.
    if (link.state !== "connecting") counts.set(key, { totals, recent });
    const [sent, resent] = recent;
    if (link.state !== "up") continue;
    if (resent > 2 + RESENDING_SHARE * sent) link.state = "resending";
    else if (link.impaired) link.state = "impaired";
  }
  linkCounts = counts;
}

function setState(text, tone) {
  write("#state", text);
  find("#state").className = `pill ${tone}`;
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

/** Every reason not to say that all is well. */
function allConcerns({ status, concerns, run }) {
  if (run) return concerns;
  const resending = status.links.filter((link) => link.state === "resending" && !link.impaired);
  return resending.length ? [...concerns, `${counted(resending.length, "link")} resending`] : concerns;
}

function gravestTone({ agents, parts }) {
  const tones = agents.map((agent) => AGENT_STATES[agentState(agent)].tone);
  return parts > 1 ? "bad" : (["bad", "alarm"].find((tone) => tones.includes(tone)) ?? "warn");
}

/** The one line that says how things stand. It is green only if nothing at all is amiss. */
function drawVerdict(view) {
  const { status, notices, run } = view;
  const concerns = allConcerns(view);
  const tone = concerns.length ? gravestTone(status) : notices.length ? "warn" : "good";
  if (!run) {
    const [first, ...others] = concerns.length ? concerns : notices.length ? ["see below"] : [];
    setState(first ? `Live: ${first}${others.length ? ", and more" : ""}` : "Live", tone);
    document.title = `${first ? "⚠ " : ""}${concerns[0] ?? "Live"} · Grassroots`;
    return;
  }
  const ending = ENDINGS[run.ending];
  if (!run.converged) setState(`${ending} without converging`, "bad");
  else if (run.ending !== "finished") setState(ending, tone === "good" ? "warn" : tone);
  else setState(tone === "good" ? ending : `${ending}, with warnings`, tone);
  document.title = "Grassroots report";
}

/** Rows in the model, where the method counts them. Rows read go on through a reset. */
function rowsTile({ model_rows, accounts, latest }, rate) {
  if (model_rows == null && !accounts.length)
    return ["Rows read", optional(latest?.rows, whole), latest ? rate : "not yet reported"];
  const note = latest ? `${whole(latest.rows)} read, ${rate}` : "not yet reported";
  return ["Rows learned", optional(model_rows, whole), note];
}

function drawTiles(view) {
  const { status, curves, notices, run } = view;
  const { agents, time_s: now } = status;
  const latest = status.latest ?? {};
  const healthy = agents.filter((agent) => agent.health === "ok").length;
  const concerns = allConcerns(view);
  const isCalm = !notices.length && (!run || (run.converged && run.ending === "finished"));
  const calm = !agents.length ? "none has joined" : isCalm ? "all well" : "but see above";
  const rate = (field, format) =>
    run ? "by all agents" : `${format(recentRate(curves, field, now))} a second`;
  // Rounds go on through a restart of the coordinator, whose own time does not.
  const pace = run ? `in ${duration(now)}` : "an agent, on average";
  const tiles = [
    [
      "Agents healthy",
      `${whole(healthy)} of ${whole(agents.length)}`,
      concerns.join(" · ") || calm,
      concerns.length ? gravestTone(status) : "",
    ],
    rowsTile(status, rate("rows", whole)),
    ["Rounds", optional(latest.rounds, whole), status.started ? pace : "not started"],
    ["Sent", optional(latest.bytes_sent, bytes), rate("bytes_sent", bytes)],
    ["Disagreement", decibels(latest.disagreement_db), "between agents"],
  ];
  if (latest.msd_db != null)
    tiles.push(["Deviation", decibels(latest.msd_db), "from the reference"]);
  fill(find("#tiles"), tiles.map(tile));
}

/** A setting as an option spells it. A table becomes NAME=VALUE. */
function spelled(value) {
  if (typeof value !== "object" || Array.isArray(value)) return String(value);
  return Object.entries(value)
    .map((pair) => pair.join("="))
    .join(", ");
}

function drawRun({ simulated, notes, settings, version, recipe }) {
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
      element("dd", "", shorten(spelled(value), 200)),
    );
  const set = Object.entries(settings).filter(
    ([name, value]) => value != null && spelled(value) && name !== "faults",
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
  write("#subject", subject.join(" · "));
  fill(
    find("#notices"),
    view.notices.map((notice) => element("li", "", notice)),
  );
  find("main").hidden = false;
  find("#download").hidden = !model;
  for (const section of document.querySelectorAll(".model")) section.hidden = !model;
  judgeLinks(status.links, !run);
  drawVerdict(view);
  drawTiles(view);
  drawAlarms(status, !run);
  drawTables(status);
  drawPlots();
}

function drawPlots() {
  if (!shown) return;
  const { status, curves, model, graph, columns, run, labels } = shown;
  if (labels) drawTraces(labels.traces);
  drawTopology(status, shown.short_names);
  drawCurves(curves, status, run);
  if (!model) return;
  drawLoadings(model, columns);
  if (!run) drawSensors(graph, columns);
  drawScree(model);
}

const resizes = new ResizeObserver(() => requestAnimationFrame(drawPlots));
for (const target of document.querySelectorAll(".plot")) resizes.observe(target);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawPlots);

if (find("#view")) {
  const view = JSON.parse(find("#view").textContent);
  drawRun(view.run);
  if (view.labels) drawLabels(view.labels);
  draw(view);
} else {
  poll();
}
