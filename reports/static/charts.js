// The plots. Every name that reaches Plotly goes through `plain`.
"use strict";

const FAULTS_SHOWN = 8;
const EXACT_DB = -250;
// Lower values are as good as exact, and their swings would flatten the rest of the curve.
const FLOOR_DB = -100;
const topologyLayout = new Layout();
const sensorLayout = new Layout();
let curvesUnit = null;

function edgeTrace(pairs, places, line) {
  const along = (i) => pairs.flatMap(([a, b]) => [places.get(a)[i], places.get(b)[i], null]);
  return { mode: "lines", x: along(0), y: along(1), line, hoverinfo: "skip" };
}

/** Invisible points halfway along the edges, which carry their hover text. */
function edgeLabels(pairs, places, hovertext) {
  const along = (i) => pairs.map(([a, b]) => (places.get(a)[i] + places.get(b)[i]) / 2);
  const marker = { opacity: 0 };
  return { mode: "markers", x: along(0), y: along(1), marker, hovertext, hoverinfo: "text" };
}

function nodeTrace(names, places, marker, hovertext, labels) {
  const [x, y] = [0, 1].map((i) => names.map((name) => places.get(name)[i]));
  const halo = Array(4)
    .fill(`0 0 2px ${colour("card")}`)
    .join(", ");
  const middle = sum([...places.values()].map((point) => point[1])) / places.size;
  return {
    mode: labels ? "markers+text" : "markers",
    x,
    y,
    marker: { line: { color: colour("card"), width: 1 }, ...marker },
    text: labels ? names.map((name) => plain(labels.get(name))) : [],
    textposition: y.map((height) => (height < middle ? "bottom center" : "top center")),
    textfont: { color: colour("ink"), size: places.size > 16 ? 10 : 12, shadow: halo },
    cliponaxis: false,
    hovertext,
    hoverinfo: "text",
  };
}

function plotGraph(id, traces) {
  const hidden = { visible: false, ...zoomable() };
  const margin = { l: 40, r: 40, t: 14, b: 14 };
  plot(id, traces, { xaxis: hidden, yaxis: { ...hidden }, margin, hovermode: "closest" });
}

function describeAgent(agent) {
  const lines = [`${agent.name}: ${agentStates(agent).join(", ")}`, ...agent.problems];
  if (agent.counters.rows != null) lines.push(counted(agent.counters.rows, "row"));
  return lines.map((line) => plain(shorten(line, 120))).join("<br>");
}

function describeLink(link) {
  const ends = link.agents.map((name) => plain(name)).join(" – ");
  return `${ends}: ${link.state}<br>${bytes(sum(link.bytes_sent))} sent`;
}

function drawTopology({ agents, links }, shortNames) {
  if (!agents.length) return showEmpty("topology", "No agent has joined yet.");
  const crowded = agents.length > 24;
  find("#topology .plot").style.minHeight = agents.length > 60 ? "400px" : "";
  const ends = (some) => some.map((link) => link.agents);
  const places = topologyLayout.place(
    agents.map((agent) => agent.name),
    ends(links),
  );
  const size = Math.max(4, Math.min(18, 100 / Math.sqrt(agents.length)));
  const traces =
    links.length > 200 ? [] : [edgeLabels(ends(links), places, links.map(describeLink))];
  const entries = [];
  for (const [state, { tone, dash, sign }] of Object.entries(LINK_STATES).reverse()) {
    const some = links.filter((link) => link.state === state);
    if (!some.length) continue;
    const width = (crowded ? size / 16 : 1.5) + (state === "up" ? 0 : 0.7);
    traces.push(edgeTrace(ends(some), places, { color: colour(tone), width, dash }));
    entries.push([sign, tone, `${counted(some.length, "link")} ${state}`]);
  }
  const nodeEntries = [];
  const labels = new Map(agents.map((agent, i) => [agent.name, shortNames[i]]));
  for (const [state, { tone, symbol, sign }] of Object.entries(AGENT_STATES).reverse()) {
    const some = agents.filter((agent) => agentState(agent) === state);
    if (!some.length) continue;
    const marker = {
      color: colour(tone),
      symbol,
      size: state === "ok" || some.length > 24 ? size : Math.max(size, 13),
      ...(symbol.endsWith("-open") && { line: { width: 2 } }),
    };
    const labelled = !crowded || (state !== "ok" && some.length <= 6);
    const names = some.map((agent) => agent.name);
    traces.push(nodeTrace(names, places, marker, some.map(describeAgent), labelled && labels));
    nodeEntries.push([sign, tone, countState(some.length, state)]);
  }
  legend("topology", [...nodeEntries, ...entries]);
  plotGraph("topology", traces);
}

function drawCurves(curves, status, run) {
  const series = [
    ["msd_db", "good", "Deviation from the reference (MSD)"],
    ["disagreement_db", "blue", "Disagreement between agents"],
  ].filter(([field]) => curves[field].some((value) => value != null));
  if (!series.length) return showEmpty("curves", "No agent has an estimate yet.");
  const end = Math.max(status.time_s, curves.time_s.at(-1), 0.001);
  // A zoom is in the axis's unit, which therefore has to stay.
  if (!zooms.has("curves")) curvesUnit = timeUnit(end);
  const [unit, size] = curvesUnit;
  const sparse = curves.time_s.length < 12;
  const traces = series.map(([field, tone, name]) => ({
    mode: sparse ? "lines+markers" : "lines",
    x: curves.time_s.map((time) => time / size),
    y: withoutFalseStart(curves[field]).map((value) => value && Math.max(value, FLOOR_DB)),
    customdata: curves[field],
    // The two often coincide, so the one underneath is wider.
    line: { color: colour(tone), width: field === "msd_db" ? 3.2 : 1.8 },
    cliponaxis: false,
    hovertemplate: `${name}: %{customdata:.1f} dB<extra></extra>`,
  }));
  const faults = status.faults.filter((fault) => fault.at <= end).sort((a, b) => a.at - b.at);
  const named = faults.slice(-FAULTS_SHOWN);
  const others = faults.length - named.length;
  legend("curves", [
    ...series.map(([, tone, name]) => ["━━", tone, name]),
    ...named.map((fault, i) => [`F${i + 1}`, "bad", describeFault(fault)]),
    ...(others ? [["┊", "bad", `${counted(others, "earlier fault")}`]] : []),
    ...(run && sparse ? [["", "", "The run was short: --report 5ms gives a finer curve."]] : []),
  ]);
  plot("curves", traces, {
    xaxis: axis({
      ticksuffix: ` ${unit}`,
      range: [0, end / size],
      hoverformat: ".1f",
      ...zoomable(),
    }),
    yaxis: axis({
      ticksuffix: " dB ",
      labelalias: { "−100 dB ": "≤ −100 dB " },
      rangemode: sparse ? "tozero" : "normal",
    }),
    margin: { l: 4, r: 16, t: faults.length ? 22 : 8, b: 4 },
    hovermode: "x unified",
    shapes: faults.slice(-100).flatMap((fault) => faultShapes(fault, end, size)),
    annotations: faultLabels(named, end, size),
  });
}

/** The first agent to report agrees perfectly with itself, which would flatten the whole curve. */
function withoutFalseStart(values) {
  const first = values.findIndex((value) => value != null && value > EXACT_DB);
  return values.map((value, i) => (i < first ? null : value));
}

function describeFault({ at, duration: length, what, in_force }) {
  const when = at ? `from ${duration(at)}` : "from the start";
  const lasting = length == null ? "" : `, for ${duration(length)}`;
  return `${shorten(what, 80)} (${when}${lasting}${in_force ? "" : ", now over"})`;
}

/** A line where a fault starts. One that also ends is shaded until then. */
function faultShapes(fault, end, size) {
  const span = { yref: "paper", y0: 0, y1: 1, x0: fault.at / size, layer: "below" };
  const line = { color: colour("bad"), width: 1.2, dash: "dot" };
  const start = { ...span, type: "line", x1: span.x0, line };
  if (fault.duration == null) return [start];
  const x1 = Math.min(fault.at + fault.duration, end) / size;
  return [start, { ...span, x1, fillcolor: line.color, opacity: 0.09, line: { width: 0 } }];
}

/** Faults that start close together share a label. */
function faultLabels(faults, end, size) {
  const groups = [];
  faults.forEach(({ at }, i) => {
    if (groups.length && at - groups.at(-1).at < end / 12) groups.at(-1).last = i + 1;
    else groups.push({ at, first: i + 1 });
  });
  return groups.map(({ at, first, last }) => ({
    text: `<b>F${first}${last ? `–${last}` : ""}</b>`,
    x: at / size,
    y: 1,
    yref: "paper",
    xanchor: "center",
    yanchor: "bottom",
    showarrow: false,
    font: { color: colour("bad") },
  }));
}

function drawScree(model) {
  const { ratios, components, explained } = model;
  const shown = ratios.length < components ? ` The first ${ratios.length} are shown.` : "";
  write("#scree .hint", `${percent(explained)} in ${counted(components, "component")}.${shown}`);
  const x = ratios.map((_, i) => i + 1);
  const few = ratios.length <= 6;
  const bars = {
    type: "bar",
    x,
    y: ratios,
    marker: { color: colour("good") },
    text: few ? ratios.map((ratio) => percent(ratio)) : [],
    textposition: "outside",
    textfont: { color: colour("ink") },
    cliponaxis: false,
    customdata: x.map((count) => sum(ratios.slice(0, count))),
    hovertemplate: "PC%{x}: %{y:.1%}<br>%{customdata:.1%} up to here<extra></extra>",
  };
  plot("scree", [bars], {
    xaxis: axis({
      tickprefix: "PC",
      tick0: 1,
      dtick: Math.ceil(ratios.length / 6),
      showgrid: false,
    }),
    yaxis: axis({ tickformat: "~%", rangemode: "tozero" }),
    margin: { l: 4, r: 4, t: 16, b: 4 },
    bargap: ratios.length < 3 ? 0.6 : 0.3,
  });
}

function drawLoadings({ sensors, short_names, loadings }, columns) {
  write(
    "#loadings .hint",
    sensors.length < columns
      ? `The ${sensors.length} sensors of ${whole(columns)} that weigh most.`
      : "Each sensor's weight in each component.",
  );
  find("#loadings .plot").style.minHeight = `${Math.max(280, 30 + 15 * sensors.length)}px`;
  // The scale stops short of its full colours, on which the figures could not be read.
  const limit = 2 * Math.max(...loadings.flat().map(Math.abs));
  const name = (k) => `PC${k + 1}`;
  const cells = {
    type: "heatmap",
    z: loadings,
    x: loadings[0].map((_, k) => name(k)),
    zmin: -limit,
    zmax: limit,
    colorscale: [
      [0, colour("warn")],
      [0.5, colour("page")],
      [1, colour("blue")],
    ],
    showscale: false,
    xgap: 2,
    ygap: 1,
    texttemplate: "%{z:.2f}",
    textfont: { size: loadings[0].length > 5 ? 9 : 11, color: colour("ink") },
    hovertext: loadings.map((row, i) =>
      row.map((value, k) => `${plain(sensors[i])}<br>${name(k)}: ${value}`),
    ),
    hoverinfo: "text",
  };
  plot("loadings", [cells], {
    xaxis: axis({ side: "top", showgrid: false, ticks: "", tickangle: 0 }),
    yaxis: axis({
      tickvals: sensors.map((_, i) => i),
      ticktext: short_names.map((sensor) => `${plain(sensor)} `),
      tickfont: { size: 11, color: colour("ink") },
      ticks: "",
      autorange: "reversed",
      showgrid: false,
    }),
  });
}

function drawSensors(graph, columns) {
  const sentence = (note) => `${note[0].toUpperCase()}${note.slice(1)}.`;
  fill(
    find("#sensors .notices"),
    (graph?.notes ?? []).map((note) => element("li", "", sentence(note))),
  );
  if (!graph) return showEmpty("sensors", "Fitting the graph…");
  if (graph.problem) return showEmpty("sensors", `No graph yet: ${graph.problem}`);
  if (!graph.edges.length) return showEmpty("sensors", "No dependence stands out from the noise.");
  const { sensors, edges, found } = graph;
  // In a fixed order, so that the nodes stay put while the edges only change in strength.
  const pairs = edges.map(([a, b]) => [a, b]);
  const linked = new Set(pairs.flat());
  const names = sensors.filter((sensor) => linked.has(sensor));
  const places = sensorLayout.place(names, [...pairs].sort());
  const words = ([a, b, value]) =>
    `${plain(a)} – ${plain(b)}<br>partial correlation ${value.toFixed(2)}`;
  const lines = edges.map(([, , value], i) => ({
    ...edgeTrace([pairs[i]], places, {
      color: colour(value > 0 ? "blue" : "warn"),
      width: 0.5 + 5 * Math.abs(value),
    }),
    opacity: 0.8,
  }));
  const labels = new Map(sensors.map((sensor, i) => [sensor, graph.short_names[i]]));
  const nodes = nodeTrace(names, places, { color: colour("ink"), size: 9 }, names.map(plain), labels);
  plotGraph("sensors", [...lines, edgeLabels(pairs, places, edges.map(words)), nodes]);
  const alone = sensors.length - names.length;
  const remarks = [
    found > edges.length && `${edges.length} strongest of ${found} edges`,
    sensors.length < columns && `among the ${sensors.length} sensors that weigh most`,
    alone && `${counted(alone, "sensor")} with no edge shown`,
  ];
  legend("sensors", [
    ["━━", "blue", "move together"],
    ["━━", "warn", "move oppositely"],
    ...remarks.filter(Boolean).map((words) => ["", "", words]),
  ]);
}
