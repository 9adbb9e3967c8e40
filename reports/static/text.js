// Numbers as people read them, and the only two ways by which a name gets onto the page.
"use strict";

const find = (selector) => document.querySelector(selector);

/** Strings among `children` become text nodes, so they are never markup. */
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

/** Plotly reads tags and entities in every label. */
function plain(text) {
  return text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}

/** Names in a fleet tend to differ at their ends, so the middle goes. */
function shorten(text, length) {
  const letters = [...text];
  if (letters.length <= length) return text;
  const half = Math.floor((length - 1) / 2);
  return `${letters.slice(0, length - 1 - half).join("")}…${letters.slice(-half).join("")}`;
}

const numbers = (options) => new Intl.NumberFormat("en", options).format;
const whole = numbers({ maximumFractionDigits: 0 });
const rough = numbers({ maximumSignificantDigits: 3 });
const percent = numbers({ style: "percent", maximumFractionDigits: 1 });
const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
const decibels = (value) => (value == null ? "–" : `${value.toFixed(1).replace("-", "−")} dB`);

function bytes(count) {
  const power = Math.min(Math.floor(Math.log10(Math.max(count, 1)) / 3), 4);
  return `${rough(count / 1000 ** power)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

/** The name and the size in seconds of the unit that suits a duration. */
function timeUnit(seconds) {
  const units = [
    ["d", 86400],
    ["h", 3600],
    ["min", 60],
    ["s", 1],
  ];
  return units.find(([, size]) => seconds >= (size > 1 ? 3 * size : 1)) ?? ["ms", 0.001];
}

function duration(seconds) {
  const [unit, size] = seconds > 0 ? timeUnit(seconds) : ["s", 1];
  return `${rough(Math.max(seconds, 0) / size)} ${unit}`;
}

// Each state has a shape as well as a colour, for those who cannot tell the colours apart.
const AGENT_STATES = {
  dead: { tone: "bad", symbol: "x", sign: "✖" },
  suspect: { tone: "bad", symbol: "diamond", sign: "◆" },
  alarm: { tone: "alarm", symbol: "square", sign: "■" },
  unwell: { tone: "warn", symbol: "triangle-up", sign: "▲" },
  standing: { tone: "warn", symbol: "star", sign: "★" },
  left: { tone: "muted", symbol: "circle-open", sign: "○" },
  muted: { tone: "blue", symbol: "square-open", sign: "□" },
  "warming up": { tone: "blue", symbol: "hexagon", sign: "⬢" },
  "yet to report": { tone: "muted", symbol: "diamond-open", sign: "◇" },
  ok: { tone: "good", symbol: "circle", sign: "●" },
};
const LINK_STATES = {
  down: { tone: "bad", dash: "dot", sign: "┈┈" },
  resending: { tone: "warn", dash: "dash", sign: "╍╍" },
  impaired: { tone: "warn", dash: "dashdot", sign: "╍┈" },
  connecting: { tone: "muted", dash: "dot", sign: "┈┈" },
  up: { tone: "link", dash: "solid", sign: "━━" },
};

const isPresent = (agent) => agent.health === "ok" || agent.health === "unwell";

/** All that holds of an agent and its machine, the gravest first. */
function agentStates(agent) {
  const holds = {
    [agent.health]: agent.health !== "ok",
    alarm: agent.alarm,
    standing: agent.standing,
    muted: agent.muted_for_s,
    "warming up": isPresent(agent) && agent.warming_up,
    "yet to report": isPresent(agent) && !agent.reported,
  };
  const states = Object.keys(AGENT_STATES).filter((state) => holds[state]);
  return states.length ? states : ["ok"];
}

const agentState = (agent) => agentStates(agent)[0];
const agentRank = (agent) => Object.keys(AGENT_STATES).indexOf(agentState(agent));
const countState = (count, state) => `${whole(count)} ${state === "alarm" ? "in alarm" : state}`;
const sum = (values) => values.reduce((total, value) => total + value, 0);
