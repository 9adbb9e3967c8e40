// What the monitor found: what is open, each machine's timeline, and the latest events.
"use strict";

const EVENT_TONES = { raised: "alarm", standing: "warn", learned: "blue" };
const OPEN_WORDS = { raised: "alarm", standing: "standing" };
const TOP_ROWS_SHOWN = 6;
const MEMBERS_SHOWN = 8;
const EVENTS_HELD = 200;

function causeCell({ cause, sensors, detail, agents = [] }) {
  const others = agents.length - MEMBERS_SHOWN;
  const members = agents.slice(0, MEMBERS_SHOWN).join(", ");
  const remarks = [shorten(detail ?? "", 400), members + (others > 0 ? ` and ${others} more` : "")];
  const title = sensors.length ? `${cause}: ${sensors.join(", ")}` : cause;
  return [title, ...remarks.filter(Boolean).map(remark)];
}

function eventCell({ event, muted, unheard }, word = event) {
  const asides = [muted && "while muted", unheard && "when last heard"].filter(Boolean);
  return [pill(word, EVENT_TONES[event] ?? "good"), ...asides.map(remark)];
}

const eventWords = (e) => [e.agent, e.event, e.cause, ...e.sensors, e.detail, ...(e.agents ?? [])];

const openTable = new Table(
  "open",
  [
    ["Machine", "", (event) => nameCell(event.agent)],
    ["State", "word", (event) => eventCell(event, OPEN_WORDS[event.event])],
    ["Began", "word optional", (event) => event.when],
    ["Cause", "", causeCell],
  ],
  (event) => [...eventWords(event), OPEN_WORDS[event.event]],
  (event) => event.id,
  TOP_ROWS_SHOWN,
);

const alarmTable = new Table(
  "alarms",
  [
    ["When", "word", (event) => event.when],
    ["Machine", "", (event) => nameCell(event.agent)],
    ["Event", "", (event) => eventCell(event)],
    ["Cause", "", causeCell],
  ],
  eventWords,
  (event) => event.id,
);

let timelineEnds = [];
const timelineTable = new Table(
  "timeline",
  [
    ["Machine", "", (machine) => nameCell(machine.name)],
    ["State", "", (machine) => statePills(machine)],
    [
      () => element("div", "ends", ...timelineEnds.map((end) => element("span", "", end))),
      "strip",
      (machine) => element("div", "track", ...machine.episodes.map(episodeBar)),
    ],
  ],
  (machine) => [machine.name, ...agentStates(machine)],
  (machine) => machine.name,
  8,
);

function episodeBar({ event, from, to, title }) {
  const bar = element("span", `episode ${EVENT_TONES[event]}`);
  bar.style.left = `min(${percent(from)}, 100% - 3px)`;
  bar.style.width = percent(to - from);
  return Object.assign(bar, { title, role: "img", ariaLabel: title });
}

/** The open events, and a stand-in for any that an agent reports but whose event is not held. */
function openEvents({ agents, open }) {
  const held = new Set(open.map(({ event, agent }) => `${event} ${agent}`));
  const cause = "its cause is in the agent's own record";
  const unexplained = agents.flatMap(({ name, alarm, standing }) =>
    [alarm && "raised", standing && "standing"]
      .filter((event) => event && !held.has(`${event} ${name}`))
      .map((event) => ({ id: `${event} ${name}`, agent: name, event, cause, sensors: [] })),
  );
  const wholes = new Set(open.map((event) => event.id));
  const unheard = new Set(agents.filter((agent) => !isPresent(agent)).map(({ name }) => name));
  const rank = (event) => (event.agents ? 0 : event.event === "raised" ? 1 : 2);
  return [...open.filter((event) => !wholes.has(event.part_of)), ...unexplained]
    .map((event) => ({ ...event, unheard: !event.agents && unheard.has(event.agent) }))
    .sort((a, b) => rank(a) - rank(b) || (b.time_s ?? 0) - (a.time_s ?? 0));
}

/** No alarm from a machine means little unless something is judging it. */
function coverage(agents) {
  const machines = agents.filter((agent) => agent.source !== "none");
  const isJudged = (agent) =>
    isPresent(agent) && agent.reported && !agent.warming_up && agent.source !== "silent";
  const blind = machines.filter((agent) => !isJudged(agent)).length;
  const why = "warming up, silent or not heard";
  return blind ? `Not being judged: ${whole(blind)} of ${whole(machines.length)} (${why}).` : "";
}

function drawTimeline({ agents, episodes, events, time_s: now }, live, when) {
  const start = Math.min(0, ...episodes.map((episode) => episode.time_s));
  const place = (time) => Math.min((time - start) / (now - start || 1), 1);
  const byName = new Map(agents.map((agent) => [agent.name, []]));
  for (const { agent, event, cause, sensors, time_s, ended_s } of episodes) {
    const lasted = ended_s == null ? "still open" : `for ${duration(ended_s - time_s)}`;
    const title = `${OPEN_WORDS[event]}, ${when(time_s)}, ${lasted}: ${cause} ${sensors.join(", ")}`;
    byName.get(agent)?.push({ event, title, from: place(time_s), to: place(ended_s ?? now) });
  }
  const machines = agents
    .filter((agent) => agent.source !== "none")
    .map((agent) => ({ ...agent, episodes: byName.get(agent.name) }));
  timelineEnds = [when(start), live ? "now" : when(now)];
  timelineTable.show(
    machines.sort((a, b) => agentRank(a) - agentRank(b) || b.episodes.length - a.episodes.length),
  );
  const partial = "Older ones that have ended are in grassroots alarms, or the scores' events.";
  legend("timeline", [
    ["▀▀", "alarm", "alarm"],
    ["▄▄", "warn", "standing finding"],
    ...(events > EVENTS_HELD ? [["", "", `From the last ${EVENTS_HELD} events. ${partial}`]] : []),
  ]);
}

function drawAlarms(status, live) {
  const { agents, alarms, settings, time_s } = status;
  for (const section of document.querySelectorAll(".monitored")) section.hidden = !settings.monitor;
  if (!settings.monitor) return;
  const when = (at) =>
    live ? `${duration(Math.max(1, Math.round(time_s - at)))} ago` : duration(at);
  const dated = (event) => ({ ...event, when: optional(event.time_s, when) });

  const open = openEvents(status);
  openTable.show(open.map(dated));
  const count = (kind) => open.filter(({ event }) => event === kind).length;
  const found = `${counted(count("raised"), "alarm")}, ${counted(count("standing"), "standing finding")}.`;
  write("#open h2", live ? "Open now" : "Open at the end");
  write("#open .hint", `${open.length ? found : "No alarm or finding is open."} ${coverage(agents)}`);
  drawTimeline(status, live, when);
  alarmTable.show(alarms.map(dated).reverse());
  write("#alarms .hint", alarms.length ? "The latest first." : "There has been none.");
}
