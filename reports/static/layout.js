// Where a graph's nodes go. The browser works it out, so that it costs the coordinator nothing.
"use strict";

/** Stress minimisation by stochastic gradient descent. A new layout starts from the last one. */
class Layout {
  #places = new Map();
  #key = null;

  /** A Map from each name to its [x, y]. `pairs` are the edges, by name. */
  place(names, pairs) {
    const key = JSON.stringify([names, pairs]);
    if (key === this.#key) return this.#places;
    const random = seededRandom();
    const warm = names.filter((name) => this.#places.has(name)).length > 0.7 * names.length;
    const points = names.map((name) => this.#places.get(name) ?? [random(), random()]);
    const [x, y] = [0, 1].map((axis) => Float64Array.from(points, (point) => point[axis]));
    relax(x, y, hops(names, pairs), random, warm);
    this.#key = key;
    this.#places = new Map(names.map((name, i) => [name, [x[i], y[i]]]));
    return this.#places;
  }
}

/** The same graph gets the same picture every time. */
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
  const apart = Math.ceil(0.6 * longest) + 1;
  return table.map((count) => count || apart);
}

/** Move pairs of nodes, in random order, towards the distance that `table` gives them. */
function relax(x, y, table, random, warm) {
  const size = x.length;
  const steps = Math.min(400 * size * size, 6e6);
  let rate = warm ? 1 : table.reduce((a, b) => Math.max(a, b), 1) ** 2;
  const decay = (0.01 / rate) ** (1 / steps);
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
