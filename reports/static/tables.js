// The tables of agents and links. Each shows its first rows, and can be filtered.
"use strict";

const ROWS_SHOWN = 12;
const ROWS_MAX = 500;

class Table {
  #expanded = false;

  /** A column is [title, class, item => content]. `words` gives the text that the filter sees,
   * and `key` what makes an item the same one in the next view. */
  constructor(id, columns, words, key = words, rowsShown = ROWS_SHOWN) {
    Object.assign(this, { columns, words, key, rowsShown, items: [] });
    for (const part of ["table", "input", "button"]) this[part] = find(`#${id} ${part}`);
    this.input.addEventListener("input", () => this.show(this.items));
    this.button.addEventListener("click", () => {
      this.#expanded = !this.#expanded;
      this.show(this.items);
    });
  }

  show(items) {
    this.items = items;
    const wanted = this.input.value.trim().toLowerCase();
    const found = items.filter((item) => this.words(item).join(" ").toLowerCase().includes(wanted));
    const row = (cell) => element("tr", "", ...this.columns.map(cell));
    const rows = found.slice(0, this.#expanded ? ROWS_MAX : this.rowsShown).map((item) => {
      const made = row(([, kind, content]) => element("td", kind, ...[content(item)].flat()));
      made.dataset.key = this.key(item);
      return made;
    });
    const head = row(([title, kind]) => element("th", kind, title.call?.() ?? title));
    const none = wanted ? [element("caption", "hint", "Nothing matches the filter.")] : [];
    fill(this.table, rows.length ? [head, ...rows] : none);
    this.input.hidden = !wanted && items.length <= this.rowsShown;
    this.button.hidden = found.length <= this.rowsShown;
    const more = `${found.length > ROWS_MAX ? `${ROWS_MAX} of` : "all"} ${whole(found.length)}`;
    this.button.textContent = this.#expanded ? "Show fewer" : `Show ${more}`;
  }
}

const pill = (text, tone) => element("span", `pill ${tone}`, text);
const remark = (text) => element("small", "", text);
const optional = (value, format) => (value == null ? "–" : format(value));

function tile([title, value, note, tone]) {
  const figure = element("dd", "", element("strong", tone, value), remark(note));
  return element("div", "", element("dt", "", title), figure);
}

function nameCell(name) {
  // Isolated, so that a name written from right to left does not reorder what is around it.
  return element("bdi", "name", name);
}

function statePills(agent) {
  const words = {
    standing: `${whole(agent.standing)} standing`,
    muted: `muted for ${duration(Math.ceil(agent.muted_for_s))}`,
  };
  const one = (state) => pill(words[state] ?? state, AGENT_STATES[state].tone);
  return agentStates(agent).flatMap((state) => [one(state), " "]);
}

const healthCell = (agent) => [...statePills(agent), ...agent.problems.map(remark)];

function trafficCell(link) {
  const bar = element("span", "bar");
  bar.style.width = percent(link.share);
  return [bytes(link.traffic), bar];
}

const lostRows = ({ rows_skipped, rows_dropped }) =>
  optional(rows_skipped, (n) => whole(n + rows_dropped));

const agentTable = new Table(
  "agents",
  [
    ["Agent", "", (agent) => nameCell(agent.name)],
    ["Health", "", healthCell],
    ["Source", "word optional", (agent) => (isPresent(agent) && agent.source) || "–"],
    ["Rows", "number", (agent) => optional(agent.counters.rows, whole)],
    ["In model", "number optional", (agent) => optional(agent.counted, whole)],
    ["Left out", "number optional", (agent) => lostRows(agent.counters)],
    ["Rounds", "number optional", (agent) => optional(agent.counters.rounds, whole)],
    ["Sent", "number optional", (agent) => optional(agent.counters.bytes_sent, bytes)],
    ["Distance", "number optional", (a) => optional(a.distance, (d) => d.toExponential(1))],
    ["Version", "word optional", (agent) => agent.version ?? "–"],
  ],
  (agent) => [agent.name, ...agentStates(agent), ...agent.problems, agent.version],
  (agent) => agent.name,
);

const linkTable = new Table(
  "links",
  [
    ["Between", "", ({ agents: [a, b] }) => [nameCell(a), " – ", nameCell(b)]],
    ["State", "", ({ state }) => pill(state, state === "up" ? "good" : LINK_STATES[state].tone)],
    ["Round trip", "number optional", (link) => optional(link.round_trip_s || null, duration)],
    ["Resent", "number optional", (link) => whole(sum(link.resent))],
    ["Traffic", "number", trafficCell],
  ],
  (link) => [...link.agents, link.state],
  (link) => JSON.stringify(link.agents),
);

function drawTables({ agents, accounts, links }) {
  const counted = new Map(accounts.map(({ name, rows }) => [name, rows]));
  const members = agents.map((agent) => ({ ...agent, counted: counted.get(agent.name) }));
  agentTable.show(members.sort((a, b) => agentRank(a) - agentRank(b)));

  const rows = links.map((link) => ({ ...link, traffic: sum(link.bytes_sent) }));
  const most = rows.reduce((top, link) => Math.max(top, link.traffic), 1);
  for (const link of rows) link.share = link.traffic / most;
  const linkRank = (link) => Object.keys(LINK_STATES).indexOf(link.state);
  linkTable.show(rows.sort((a, b) => linkRank(a) - linkRank(b) || b.traffic - a.traffic));
}
