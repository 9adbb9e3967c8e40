// A report's alarms against its labels: the measures, and each machine's scores over its incidents.
"use strict";

const TRACES_SHOWN = 6;
// The share of a plot's height that each strip of alarms or standing findings takes.
const STRIP = 0.07;
// A score can be exactly zero, which has no logarithm.
const SCORE_MIN = 0.01;

const twoPlaces = (value) => value.toFixed(2);
const caughtOf = (measures) => `${whole(measures.incidents_caught)} of ${whole(measures.incidents)}`;
const rowCount = (count) => `${count.toLocaleString("en")} row${count === 1 ? "" : "s"}`;
const MEASURES = [
  ["False", "of healthy rows in alarm", (m) => optional(m.false, percent)],
  ["Caught", "incidents with an alarm", caughtOf],
  ["Fc", "of caught and precision", (m) => optional(m.fc, twoPlaces)],
  ["Pages", "per 10,000 healthy rows", (m) => optional(m.pages, rough)],
  ["F1", "row by row", (m) => optional(m.f1, twoPlaces)],
  ["Delay", "median, to a catch", (m) => optional(m.median_delay_rows, rowCount)],
];

function drawLabels({ column, pooled, machines, notes, traces }) {
  if (!machines.length) return;
  for (const section of document.querySelectorAll(".labelled")) section.hidden = false;
  find("#judgement .hint").textContent = [
    `Against the column ${shorten(column, 40)}, on ${whole(pooled.healthy_rows)} healthy and`,
    `${whole(pooled.faulty_rows)} faulty rows of ${counted(machines.length, "machine")}.`,
    ...notes,
  ].join(" ");
  fill(
    find("#judgement .tiles"),
    MEASURES.map(([title, note, value]) => tile([title, value(pooled), note])),
  );
  const byAgent = (item) => [item.agent];
  const agent = ["Agent", "", (item) => nameCell(item.agent)];
  const measures = MEASURES.map(([title, , value]) => [title, "number", value]);
  new Table("machines", [agent, ...measures], byAgent).show(machines);

  const incidents = machines.flatMap((m) => m.first_incidents.map((i) => ({ ...i, agent: m.agent })));
  const fate = (incident) => (incident.delay_rows == null ? "missed" : "caught");
  const columns = [
    agent,
    ["From row", "", ({ row, time }) => [whole(row), remark(time ?? "")]],
    ["Rows", "number", ({ rows }) => whole(rows)],
    ["Alarm", "", (i) => pill(fate(i), fate(i) === "missed" ? "bad" : "good")],
    ["Delay", "number", (i) => optional(i.delay_rows, rowCount)],
  ];
  new Table("incidents", columns, (i) => [i.agent, fate(i), i.time]).show(incidents);
  find("#incidents .hint").textContent =
    `${whole(incidents.length)} of ${whole(pooled.incidents)}. All are in incidents.csv.`;
  addTraces(machines, traces);
}

/** `traces` are those of the first machines. */
function addTraces(machines, traces) {
  const figures = traces.map((_, index) => {
    const machine = machines[index];
    const words = MEASURES.map(([title, , value]) => `${title} ${value(machine)}`).join(" · ");
    const caption = element("figcaption", "", nameCell(machine.agent), remark(words));
    const figure = element("figure", "", caption, element("div", "plot"));
    return Object.assign(figure, { id: `trace${index}`, hidden: index >= TRACES_SHOWN });
  });
  const button = find("#judgement button");
  button.before(...figures);
  button.hidden = figures.length <= TRACES_SHOWN;
  button.textContent = `Show ${figures.length < machines.length ? "the first" : "all"} ${figures.length}`;
  button.addEventListener("click", () => {
    for (const figure of figures) figure.hidden = false;
    button.hidden = true;
    drawTraces(traces);
  });
  const some = (state) => traces.some((trace) => trace[state].length);
  legend("judgement", [
    ["━━", "blue", "T²"],
    ["━━", "good", "Q"],
    ["█", "bad band", "labelled incident"],
    ["▀▀", "alarm", "alarm"],
    ...(some("standing") ? [["▀▀", "warn", "standing finding"]] : []),
    ...(some("unlabelled") ? [["█", "link band", "unlabelled"]] : []),
    ["", "", "By row. A point is the highest score of the rows that it covers."],
  ]);
}

function drawTraces(traces) {
  traces.forEach((trace, index) => {
    if (!find(`#trace${index}`).hidden) drawTrace(`trace${index}`, trace);
  });
}

function drawTrace(id, trace) {
  // The outline keeps a short stretch of a long file visible.
  const band = (state, tone, opacity, bottom, top) => ({
    name: state,
    mode: "lines",
    x: trace[state].flatMap(([start, stop]) => [start, start, stop, stop, start, null]),
    y: trace[state].flatMap(() => [bottom, top, top, bottom, bottom, null]),
    fill: "toself",
    fillcolor: colour(tone),
    line: { color: colour(tone), width: 1 },
    opacity,
    hoverinfo: "skip",
  });
  const curve = (score, tone, title) => ({
    name: score,
    mode: "lines",
    dx: trace.step,
    x0: 0,
    y: trace[score].map((value) => (value == null ? null : Math.max(value, SCORE_MIN))),
    customdata: trace[score],
    yaxis: "y2",
    line: { color: colour(tone), width: 1 },
    hovertemplate: `${title} %{customdata}<extra></extra>`,
  });
  const traces = [
    band("unlabelled", "link", 0.18, 0, 1),
    band("faulty", "bad", 0.25, 0, 1),
    band("alarm", "alarm", 1, 1 - STRIP, 1),
    band("standing", "warn", 1, 0, STRIP),
    curve("t2", "blue", "T²"),
    curve("q", "good", "Q"),
  ];
  const peaks = traces.slice(-2).flatMap(({ y }) => y.filter((value) => value != null));
  const [low, high] = [Math.min(1, ...peaks), Math.max(10, ...peaks)].map(Math.log10);
  const room = 1.6 * STRIP * (high - low);
  plot(id, traces, {
    xaxis: axis({ range: [0, trace.rows], showgrid: false, tickformat: ",d", ...zoomable() }),
    yaxis: { visible: false, fixedrange: true, range: [0, 1] },
    yaxis2: axis({
      type: "log",
      overlaying: "y",
      range: [low - room, high + room],
      dtick: Math.ceil((high - low) / 4),
      exponentformat: "power",
      showgrid: false,
    }),
    margin: { l: 44, r: 16, t: 2, b: 4 },
    hovermode: "x unified",
  });
}
