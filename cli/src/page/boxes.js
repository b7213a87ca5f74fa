// The tree of a flame graph's boxes. It grows only where it is drawn, so its cost follows the
// size of the screen and not that of the profile.

import { firstChild, functionOf, nextSibling, parentOf } from "./model.js";

/** @typedef {import("./sums.js").Weights & {inverted: boolean}} Graph */

export class Box {
  depth = 0;
  weight = 0;
  otherWeight = 0;
  /** The weight to its left in the whole graph. */
  start = 0;
  /** The nodes that it stands for. @type {number[]} */
  nodes = [];
  /** When inverted: for each of `nodes`, the stack whose weight it carries. @type {number[]} */
  leaves = [];
  /** @type {Box[] | undefined} */
  #children;

  /** @param {Graph} graph @param {Box | null} parent @param {number} func */
  constructor(graph, parent, func) {
    this.graph = graph;
    this.parent = parent;
    this.func = func;
    this.depth = parent ? parent.depth + 1 : 0;
  }

  /** @param {Graph} graph */
  static root(graph) {
    const root = new Box(graph, null, -1);
    root.weight = graph.shown.total[0];
    root.otherWeight = graph.other?.total[0] ?? 0;
    root.nodes = [0];
    return root;
  }

  /** Heaviest first. */
  get children() {
    if (this.#children) return this.#children;
    this.#children = (this.graph.inverted ? this.#callers() : this.#callees())
      .filter((box) => box.weight > 0)
      .sort((a, b) => b.weight - a.weight);
    let start = this.start;
    for (const child of this.#children) {
      child.start = start;
      start += child.weight;
    }
    return this.#children;
  }

  /** From the root to this box. */
  get path() {
    /** @type {Box[]} */
    const path = [this];
    for (let box = this.parent; box; box = box.parent) path.push(box);
    return path.reverse();
  }

  /** The functions on the way from the root. */
  get functions() {
    return this.path.slice(1).map((box) => box.func);
  }

  /** The box that these functions lead to, or the last on the way. @param {number[]} functions */
  follow(functions) {
    /** @type {Box} */
    let box = this;
    for (const func of functions) {
      const child = box.children.find((child) => child.func === func);
      if (!child) break;
      box = child;
    }
    return box;
  }

  #callees() {
    const boxes = [];
    for (let node = firstChild[this.nodes[0]]; node !== 0; node = nextSibling[node]) {
      const box = new Box(this.graph, this, functionOf[node]);
      box.weight = this.graph.shown.total[node];
      box.otherWeight = this.graph.other?.total[node] ?? 0;
      box.nodes = [node];
      boxes.push(box);
    }
    return boxes;
  }

  #callers() {
    const { shown, other } = this.graph;
    /** @type {Map<number, Box>} */
    const boxes = new Map();
    /** @param {number} node @param {number} leaf */
    const add = (node, leaf) => {
      if (node === 0) return;
      let box = boxes.get(functionOf[node]);
      if (!box) {
        box = new Box(this.graph, this, functionOf[node]);
        boxes.set(box.func, box);
      }
      box.weight += shown.self[leaf];
      box.otherWeight += other ? other.self[leaf] : 0;
      box.nodes.push(node);
      box.leaves.push(leaf);
    };
    if (this.parent) {
      for (let at = 0; at < this.nodes.length; at++) add(parentOf[this.nodes[at]], this.leaves[at]);
    } else {
      for (let node = 1; node < parentOf.length; node++) {
        if (shown.self[node] > 0 || (other && other.self[node] > 0)) add(node, node);
      }
    }
    return [...boxes.values()];
  }
}
