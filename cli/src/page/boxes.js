// The tree of a flame graph's boxes. It grows only where it is drawn, so its cost follows the
// size of the screen and not that of the profile.

import { firstChild, functionOf, nextSibling, parentOf } from "./model.js";

/**
 * @typedef {object} View
 * @property {import("./model.js").Sums} shown What gives the widths.
 * @property {import("./model.js").Sums} other In a comparison, the other run.
 * @property {boolean} inverted
 */

export class Box {
  depth = 0;
  weight = 0;
  otherWeight = 0;
  /** The nodes that it stands for. @type {number[]} */
  nodes = [];
  /** When inverted: for each of `nodes`, the stack whose weight it carries. @type {number[]} */
  leaves = [];
  /** @type {Box[] | undefined} */
  #children;

  /** @param {View} view @param {Box | null} parent @param {number} func */
  constructor(view, parent, func) {
    this.view = view;
    this.parent = parent;
    this.func = func;
    this.depth = parent ? parent.depth + 1 : 0;
  }

  /** @param {View} view */
  static root(view) {
    const root = new Box(view, null, -1);
    root.weight = view.shown.total[0];
    root.otherWeight = view.other.total[0];
    root.nodes = [0];
    return root;
  }

  /** Heaviest first. */
  get children() {
    this.#children ??= (this.view.inverted ? this.#callers() : this.#callees())
      .filter((box) => box.weight > 0)
      .sort((a, b) => b.weight - a.weight);
    return this.#children;
  }

  /** From the root to this box. */
  get path() {
    /** @type {Box[]} */
    const path = [this];
    for (let box = this.parent; box; box = box.parent) path.push(box);
    return path.reverse();
  }

  /** The box nearest to where `other` is in its own tree. @param {Box} other */
  counterpart(other) {
    /** @type {Box} */
    let box = this;
    for (const step of other.path.slice(1)) {
      const child = box.children.find((child) => child.func === step.func);
      if (!child) break;
      box = child;
    }
    return box;
  }

  #callees() {
    const boxes = [];
    for (let node = firstChild[this.nodes[0]]; node !== 0; node = nextSibling[node]) {
      const box = new Box(this.view, this, functionOf[node]);
      box.weight = this.view.shown.total[node];
      box.otherWeight = this.view.other.total[node];
      box.nodes = [node];
      boxes.push(box);
    }
    return boxes;
  }

  #callers() {
    const { shown, other } = this.view;
    /** @type {Map<number, Box>} */
    const boxes = new Map();
    /** @param {number} node @param {number} leaf */
    const add = (node, leaf) => {
      if (node === 0 || shown.self[leaf] + other.self[leaf] === 0) return;
      let box = boxes.get(functionOf[node]);
      if (!box) {
        box = new Box(this.view, this, functionOf[node]);
        boxes.set(box.func, box);
      }
      box.weight += shown.self[leaf];
      box.otherWeight += other.self[leaf];
      box.nodes.push(node);
      box.leaves.push(leaf);
    };
    if (this.parent) {
      for (let at = 0; at < this.nodes.length; at++) add(parentOf[this.nodes[at]], this.leaves[at]);
    } else {
      for (let node = 1; node < parentOf.length; node++) add(node, node);
    }
    return [...boxes.values()];
  }
}
