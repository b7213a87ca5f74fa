// The data that `stackbeat` put in the page. Times are microseconds, and weights nanoseconds.
// Stacks are nodes of a tree: node 0 is the root, and a node comes after its parent. The clocks of
// a profile share the functions, the tree and the threads.

import { byId } from "./dom.js";

/**
 * @typedef {object} Data
 * @property {string} title
 * @property {string[]} summary
 * @property {string[]} warnings
 * @property {[name: string, module: string, file: string][]} functions
 * @property {(string | null)[]} labels For each function, a shorter name if it needs one.
 * @property {number[]} parentSteps For each node but the root, how far back its parent is.
 * @property {number[]} nodeFunctions
 * @property {[pid: number, command: string][]} [processes]
 * @property {[name: string, tid: number, process: number][]} [threads]
 * @property {Clock[]} [clocks]
 * @property {Comparison} [comparison]
 *
 * @typedef {object} Clock
 * @property {"CPU" | "wall"} name
 * @property {string[]} summary
 * @property {string[]} warnings
 * @property {Details[]} details
 * @property {Track[]} tracks
 *
 * @typedef {object} Details What a sample says beside its stack.
 * @property {string[]} labels Each is `key=value`.
 * @property {string} state Such as `blocked`.
 * @property {string} description Such as `blocked in futex (park)`.
 *
 * @typedef {object} Track A thread's samples, or the one that stands for unsampled time.
 * @property {number | null} thread
 * @property {number[]} timeSteps
 * @property {number[]} weights
 * @property {number[]} nodes
 * @property {number[]} [details] Left out where no sample has a label or a wall state.
 * @property {Marker[]} markers
 *
 * @typedef {[name: string, start: number, lengthNs: number | null, row: number]} Marker
 *
 * @typedef {object} Comparison
 * @property {number[][]} selfWeights Before and after, by node.
 * @property {Change[]} changes The findings come first.
 *
 * @typedef {{func: number, verdict: string, own: Measure, total: Measure}} Change
 * @typedef {{before: number, after: number, noise: number, verdict: string}} Measure
 */

const dataText = byId("data").textContent;
/** @type {Data} */
export const data = JSON.parse(dataText);
export const { clocks = [], threads = [], processes = [] } = data;

/** Tells this page's data from that of an earlier file of the same name. */
export const fingerprint = hashOf(dataText).toString(36);

export const nodeCount = data.parentSteps.length + 1;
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

/** For each node, whether its function is also among its callers. */
export const isRecursive = new Uint8Array(nodeCount);
const openCalls = new Int32Array(data.functions.length);
walkTree(
  (node) => {
    isRecursive[node] = Number(openCalls[functionOf[node]]++ > 0);
  },
  (node) => openCalls[functionOf[node]]--,
);

/**
 * Visits every node but the root, depth first.
 * @param {(node: number) => void} enter @param {(node: number) => void} leave
 */
export function walkTree(enter, leave) {
  for (let node = firstChild[0]; node !== 0; ) {
    enter(node);
    let next = firstChild[node];
    for (; next === 0 && node !== 0; node = parentOf[node]) {
      leave(node);
      next = nextSibling[node];
    }
    node = next;
  }
}

/** A stack's functions, the innermost first. @param {number} node */
export function stackOf(node) {
  const stack = [];
  for (; node !== 0; node = parentOf[node]) stack.push(functionOf[node]);
  return stack;
}

/** FNV-1a. @param {string} text */
function hashOf(text) {
  let hash = 0x811c9dc5 | 0;
  for (let at = 0; at < text.length; at++) hash = Math.imul(hash ^ text.charCodeAt(at), 0x1000193);
  return hash >>> 0;
}
