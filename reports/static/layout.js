// Where a graph's nodes go. The browser works it out, so that it costs the coordinator nothing.
// networkx's layout of this kind (Kamada-Kawai) took 0.8 s of a core for 200 agents with four links
// each, and 4.5 s for 500. The coordinator would pay that whenever an agent came or went.
"use strict";

// With this share of its nodes placed already, a graph is only adjusted, so that it does not jump.
const WARM_SHARE = 0.7;
// Separate parts lie this share of the longest path apart.
const APART_SHARE = 0.6;
// Moves for each pair of nodes, and a bound on them all, so that a large fleet's page stays alive.
const STEPS_A_PAIR = 400;
const STEPS_MAX = 6e6;
// The rate falls to this, where moves no longer show.
const LAST_RATE = 0.01;

/** Stress minimisation by stochastic gradient descent. A new layout starts from the last one. */
class Layout {
  #places = new Map();
  #key = null;

  /** A Map from each name to its [x, y]. `pairs` are the edges, by name. */
  place(names, pairs) {
    const key = JSON.stringify([names, pairs]);
    if (key === this.#key) return this.#places;
    const random = seededRandom();
    const placed = names.filter((name) => this.#places.has(name));
    const warm = placed.length > WARM_SHARE * names.length;
    const points = names.map((name) => this.#places.get(name) ?? [random(), random()]);
    const [x, y] = [0, 1].map((axis) => Float64Array.from(points, (point) => point[axis]));
    relax(x, y, hops(names, pairs), random, warm);
    this.#key = key;
    this.#places = new Map(names.map((name, i) => [name, [x[i], y[i]]]));
    return this.#places;
  }
}

/** The same graph gets the same picture every time. This is the Park-Miller generator. */
function seededRandom() {
  let state = 1;
  return () => (state = (state * 48271) % 2147483647) / 2147483647;
}

/** The hops between every two nodes, row by row. Separate parts are set a little apart. */
function hops(names, pairs) {
  const size = names.length;
  const numbers = new Map(names.map((name, i) => [name, i]));
  const neighbours = names.map(() => []);
  for (const [a, b] of pairs) {
    neighbours[numbers.get(a)].push(numbers.get(b));
    neighbours[numbers.get(b)].push(numbers.get(a));
  }
  const table = new Uint16Array(size * size);
  let longest = 1;
  for (let start = 0; start < size; start++) {
    const row = table.subarray(start * size);
    const queue = [start];
    for (const node of queue) {
      for (const next of neighbours[node]) {
        if (next === start || row[next]) continue;
        row[next] = row[node] + 1;
        longest = Math.max(longest, row[next]);
        queue.push(next);
      }
    }
  }
  const apart = Math.ceil(APART_SHARE * longest) + 1;
  return table.map((count) => count || apart);
}

/** Move pairs of nodes, in random order, towards the distance that `table` gives them. */
function relax(x, y, table, random, warm) {
  const size = x.length;
  const steps = Math.min(STEPS_A_PAIR * size * size, STEPS_MAX);
  let rate = warm ? 1 : table.reduce((a, b) => Math.max(a, b), 1) ** 2;
  const decay = (LAST_RATE / rate) ** (1 / steps);
  for (let step = 0; step < steps; step++, rate *= decay) {
    const i = Math.floor(random() * size);
    const j = Math.floor(random() * size);
    const dx = x[i] - x[j];
    const dy = y[i] - y[j];
    const length = Math.sqrt(dx * dx + dy * dy);
    if (length === 0) continue;
    const wanted = table[i * size + j];
    const move = (Math.min(rate / (wanted * wanted), 1) * (length - wanted)) / (2 * length);
    x[i] -= move * dx;
    y[i] -= move * dy;
    x[j] += move * dx;
    y[j] += move * dy;
  }
}
