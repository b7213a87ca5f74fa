// The boxes of marked functions, heaviest first, found without making the boxes.

import { functionOf, isRecursive, nodeCount, parentOf, stackOf } from "./model.js";

/**
 * @import { Sums } from "./sums.js"
 * @typedef {{node: number, weight: number}} Match In the inverted graph, `node` is one of the box's stacks.
 */

/** Nobody steps through more. */
export const MAX_MATCHES = 1000;

/** @param {Sums} nodes @param {Uint8Array} marked @param {boolean} inverted */
export function findMatches(nodes, marked, inverted) {
  /** @type {Match[]} */
  let heaviest = [];
  let lightest = 0;
  const trim = () => heaviest.sort((a, b) => b.weight - a.weight).slice(0, MAX_MATCHES);
  /** @param {number} node @param {number} weight */
  const offer = (node, weight) => {
    if (weight <= lightest || heaviest.push({ node, weight }) < 2 * MAX_MATCHES) return;
    heaviest = trim();
    lightest = heaviest[MAX_MATCHES - 1].weight;
  };
  if (inverted) {
    for (const { node, weight } of invertedMatches(nodes, marked)) offer(node, weight);
  } else {
    for (let node = 1; node < nodeCount; node++) {
      if (marked[functionOf[node]] && !isRecursive[node]) offer(node, nodes.total[node]);
    }
  }
  return trim();
}

/**
 * The functions from the root to a match's box.
 * @param {Match} match @param {Uint8Array} marked @param {boolean} inverted
 */
export function pathToMatch({ node }, marked, inverted) {
  const stack = stackOf(node);
  return inverted ? stack.slice(0, stack.findIndex((func) => marked[func]) + 1) : stack.reverse();
}

/**
 * Stacks share a box if they are equal from their innermost marked frame inwards. A hash of those
 * frames stands for them, since a collision only hides one match from the stepping.
 * @param {Sums} nodes @param {Uint8Array} marked
 */
function invertedMatches({ self }, marked) {
  /** 0 for a stack with no marked frame. */
  const hashes = new Int32Array(nodeCount);
  /** @type {Map<number, Match>} */
  const matches = new Map();
  for (let node = 1; node < nodeCount; node++) {
    const func = functionOf[node];
    const outer = marked[func] ? 1 : hashes[parentOf[node]];
    if (outer === 0) continue;
    const mixed = Math.imul(outer, 0x85ebca6b) + Math.imul(func + 1, 0x9e3779b1);
    hashes[node] = (mixed ^ (mixed >>> 15)) >> 1 || 1;
    if (self[node] === 0) continue;
    const match = matches.get(hashes[node]);
    if (match) match.weight += self[node];
    else matches.set(hashes[node], { node, weight: self[node] });
  }
  return matches.values();
}
