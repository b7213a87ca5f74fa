// Adds up weights: by stack, by function, and by call.

import { memo } from "./memo.js";
import { data, functionOf, isRecursive, nodeCount, parentOf, walkTree } from "./model.js";

/**
 * @typedef {{self: Float64Array, total: Float64Array}} Sums
 *
 * @typedef {object} Weights
 * @property {Sums} shown What gives the widths.
 * @property {Sums | null} other The other run of a comparison, or the blocked part of wall time.
 */

/** @param {Float64Array} self @returns {Sums} */
export function sumByNode(self) {
  const total = self.slice();
  for (let node = nodeCount - 1; node > 0; node--) total[parentOf[node]] += total[node];
  return { self, total };
}

/** @param {Weights} weights @param {(sums: Sums) => Sums} convert @returns {Weights} */
export function mapWeights({ shown, other }, convert) {
  return { shown: convert(shown), other: other && convert(other) };
}

/** @param {Sums} nodes @returns {Sums} */
export function sumByFunction(nodes) {
  const self = new Float64Array(data.functions.length);
  const total = self.slice();
  for (let node = 1; node < nodeCount; node++) {
    self[functionOf[node]] += nodes.self[node];
    if (!isRecursive[node]) total[functionOf[node]] += nodes.total[node];
  }
  return { self, total };
}

/**
 * The weight of the stacks that hold any of the marked functions.
 * @param {Sums} nodes @param {Uint8Array} marked
 */
export function weightUnder(nodes, marked) {
  const holds = new Uint8Array(nodeCount);
  let weight = 0;
  for (let node = 1; node < nodeCount; node++) {
    holds[node] = holds[parentOf[node]] | marked[functionOf[node]];
    if (holds[node]) weight += nodes.self[node];
  }
  return weight;
}

/**
 * By function, the weight of its calls to `func` and of `func`'s calls to it.
 * @param {Sums} nodes @param {number} func
 */
export function sumCalls({ total }, func) {
  const callers = new Float64Array(data.functions.length);
  const callees = callers.slice();
  const { inward, outward } = callsOf(func);
  for (const node of inward) callers[functionOf[parentOf[node]]] += total[node];
  for (const node of outward) callees[functionOf[node]] += total[node];
  return { callers, callees };
}

/** The nodes of the calls to and from `func`. A call that recursion repeats in a stack is listed once. */
const callsOf = memo((/** @type {number} */ func) => {
  const openCallers = new Int32Array(data.functions.length);
  const openCallees = openCallers.slice();
  /** @type {{inward: number[], outward: number[]}} */
  const calls = { inward: [], outward: [] };
  walkTree(
    (node) => {
      const caller = functionOf[parentOf[node]];
      const callee = functionOf[node];
      if (caller >= 0 && callee === func && openCallers[caller]++ === 0) calls.inward.push(node);
      if (caller === func && openCallees[callee]++ === 0) calls.outward.push(node);
    },
    (node) => {
      const caller = functionOf[parentOf[node]];
      if (caller >= 0 && functionOf[node] === func) openCallers[caller]--;
      if (caller === func) openCallees[functionOf[node]]--;
    },
  );
  return calls;
});
