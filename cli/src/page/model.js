// The data that `stackbeat` put in the page, and sums over it. Times are microseconds, and weights
// nanoseconds. Stacks are nodes of a tree: node 0 is the root, and a node comes after its parent.

import { byId } from "./text.js";

/**
 * @typedef {object} Data
 * @property {string} title
 * @property {string[]} summary
 * @property {string[]} warnings
 * @property {[name: string, module: string, file: string][]} functions
 * @property {(string | null)[]} labels For each function, a shorter name if it needs one.
 * @property {number[]} parentSteps For each node but the root, how far back its parent is.
 * @property {number[]} nodeFunctions
 * @property {string[][]} [labelSets] Each label is `key=value`.
 * @property {Track[]} [tracks]
 * @property {Comparison} [comparison]
 *
 * @typedef {object} Track A thread's samples, or the one that stands for unsampled time.
 * @property {string} title
 * @property {boolean} isThread
 * @property {number[]} timeSteps
 * @property {number[]} weights
 * @property {number[]} nodes
 * @property {number[]} [labelSets] Left out if no sample has a label.
 * @property {Marker[]} markers
 *
 * @typedef {[name: string, start: number, lengthNs: number | null, row: number]} Marker
 *
 * @typedef {object} Comparison Each list of two is before, then after.
 * @property {number[][]} selfWeights By node.
 * @property {number[]} selfSwitches By node, in both runs together.
 * @property {number[]} totalSwitches
 * @property {number[]} sampled
 * @property {number[]} grains
 * @property {number} threshold
 * @property {number} smallestChange
 * @property {number} smallestStretchChange
 * @property {number} unseenSwitches
 * @property {Change[]} changes
 *
 * @typedef {{func: number, before: number, after: number, noise: number, verdict: string}} Change
 * @typedef {{range: number[] | null, tracks: Set<Track>, label: string}} Choice No tracks, or an
 * empty label, stands for all.
 * @typedef {{self: Float64Array, total: Float64Array}} Sums
 */

/** @type {Data} */
export const data = JSON.parse(byId("data").textContent);

const nodeCount = data.parentSteps.length + 1;
export const parentOf = new Int32Array(nodeCount);
export const functionOf = new Int32Array(nodeCount).fill(-1);
/** 0 ends these lists. */
export const firstChild = new Int32Array(nodeCount);
export const nextSibling = new Int32Array(nodeCount);
for (let node = nodeCount - 1; node > 0; node--) {
  const parent = node - data.parentSteps[node - 1];
  parentOf[node] = parent;
  functionOf[node] = data.nodeFunctions[node - 1];
  nextSibling[node] = firstChild[parent];
  firstChild[parent] = node;
}

/** @param {number} func */
export function nameOf(func) {
  return func < 0 ? "all" : data.functions[func][0];
}

/** @param {number} func */
export function labelOf(func) {
  return data.labels[func] ?? nameOf(func);
}

/**
 * The chosen samples' weight by innermost node, and their number.
 * @param {Choice} choice
 */
export function gather({ range, tracks, label }) {
  const self = new Float64Array(nodeCount);
  const [from, to] = range ?? [0, Infinity];
  const hasLabel = (data.labelSets ?? []).map((set) => set.includes(label));
  let samples = 0;
  for (const track of tracks.size > 0 ? tracks : (data.tracks ?? [])) {
    // Unsampled time has no moment, so it is in no range.
    if (range && !track.isThread) continue;
    for (let index = 0, time = 0; index < track.nodes.length; index++) {
      time += track.timeSteps[index];
      if (time < from || time >= to) continue;
      if (label && !hasLabel[track.labelSets?.[index] ?? 0]) continue;
      self[track.nodes[index]] += track.weights[index];
      if (track.isThread) samples++;
    }
  }
  return { self, samples };
}

/** The labels that samples have, heaviest first. */
export function heaviestLabels() {
  /** @type {Map<string, number>} */
  const sums = new Map();
  for (const { labelSets, weights } of data.tracks ?? []) {
    for (const [index, set] of (labelSets ?? []).entries()) {
      for (const label of data.labelSets?.[set] ?? []) {
        sums.set(label, (sums.get(label) ?? 0) + weights[index]);
      }
    }
  }
  return [...sums].sort((a, b) => b[1] - a[1]).map(([label]) => label);
}

/** @param {Float64Array} self @returns {Sums} */
export function sumByNode(self) {
  const total = self.slice();
  for (let node = nodeCount - 1; node > 0; node--) total[parentOf[node]] += total[node];
  return { self, total };
}

/** For each node, whether its function is also among its callers. */
const isRecursive = new Uint8Array(nodeCount);
const openCalls = new Int32Array(data.functions.length);
for (let node = firstChild[0]; node !== 0; ) {
  isRecursive[node] = Number(openCalls[functionOf[node]]++ > 0);
  let next = firstChild[node];
  for (; next === 0 && node !== 0; node = parentOf[node]) {
    openCalls[functionOf[node]]--;
    next = nextSibling[node];
  }
  node = next;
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
