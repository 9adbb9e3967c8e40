// Brings the page up to date in place, so that text which a person has selected stays selected.
"use strict";

/** Make an element's children like these. One with a `data-key` follows its key as it moves. */
function fill(parent, children) {
  const selection = getSelection();
  const ends = () => ["anchor", "focus"].map((end) => [selection[`${end}Node`], selection[`${end}Offset`]]);
  const before = selection.isCollapsed ? [] : ends();
  patchChildren(parent, children);
  // Moving a node or changing its text takes the selection out of it.
  if (!before.length || !before.every(([node]) => node.isConnected)) return;
  const after = ends().flat();
  if (before.flat().every((value, i) => value === after[i])) return;
  const within = ([node, offset]) => [node, Math.min(offset, node.length ?? node.childNodes.length)];
  selection.setBaseAndExtent(...before.flatMap(within));
}

function patchChildren(parent, children) {
  const kind = (node) => `${node.nodeName} ${node.dataset?.key ?? ""}`;
  const spare = new Map();
  for (const node of parent.childNodes)
    spare.set(kind(node), [...(spare.get(kind(node)) ?? []), node]);
  const nodes = children.map((child) => patch(spare.get(kind(child))?.shift(), child));
  for (const node of [...spare.values()].flat()) node.remove();
  nodes.forEach((node, i) => {
    if (parent.childNodes[i] !== node) parent.insertBefore(node, parent.childNodes[i] ?? null);
  });
}

/** The old node, made like the fresh one, if there is an old one. */
function patch(old, fresh) {
  if (!old || old.isEqualNode(fresh)) return old ?? fresh;
  if (old.nodeType === Node.TEXT_NODE) return Object.assign(old, { data: fresh.data });
  for (const name of old.getAttributeNames())
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) old.setAttribute(name, value);
  patchChildren(old, [...fresh.childNodes]);
  return old;
}

const write = (selector, text) => fill(find(selector), [new Text(text)]);
