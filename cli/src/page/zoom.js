// A zoom chooses stacks: in the upright graph by their outer frames, and in the inverted one by
// their inner frames. Both hold whichever way up the graph is.

import { functionOf, nodeCount, parentOf, stackOf } from "./model.js";
import { mapWeights, sumByNode } from "./sums.js";

/** @import { Weights } from "./sums.js" */

/**
 * A zoom whose stacks have no weight in the selection falls back to the nearest box that has.
 * @param {Weights} weights @param {number} outerNode @param {number[]} innerFrames
 */
export function applyZoom(weights, outerNode, innerFrames) {
  while (outerNode !== 0 && weights.shown.total[outerNode] === 0) outerNode = parentOf[outerNode];
  const byOuter = outerNode === 0 ? weights : keepUnder(weights, outerNode);
  let longest = 0;
  for (let node = 1; node < nodeCount && longest < innerFrames.length; node++) {
    if (byOuter.shown.self[node] > 0) longest = Math.max(longest, sharedFrames(node, innerFrames));
  }
  const innerPath = innerFrames.slice(0, longest);
  const byInner = keepEnding(weights, innerPath);
  return {
    /** The functions from the root to the zoomed box of the upright graph, and of the inverted. */
    outerPath: stackOf(outerNode).reverse(),
    innerPath,
    byOuter,
    byInner,
    byBoth: outerNode === 0 ? byInner : keepEnding(byOuter, innerPath),
  };
}

/** @param {Weights} weights @param {number} outerNode */
function keepUnder(weights, outerNode) {
  const isUnder = new Uint8Array(nodeCount);
  isUnder[outerNode] = 1;
  for (let node = outerNode + 1; node < nodeCount; node++) isUnder[node] = isUnder[parentOf[node]];
  return keepStacks(weights, (node) => isUnder[node] === 1);
}

/** @param {Weights} weights @param {number[]} frames */
function keepEnding(weights, frames) {
  if (frames.length === 0) return weights;
  return keepStacks(weights, (node) => sharedFrames(node, frames) === frames.length);
}

/** @param {Weights} weights @param {(node: number) => boolean} keeps */
function keepStacks(weights, keeps) {
  return mapWeights(weights, ({ self }) => {
    const kept = new Float64Array(nodeCount);
    for (let node = 1; node < nodeCount; node++) {
      if (self[node] > 0 && keeps(node)) kept[node] = self[node];
    }
    return sumByNode(kept);
  });
}

/** How many of `frames` a stack ends in. @param {number} node @param {number[]} frames */
function sharedFrames(node, frames) {
  let count = 0;
  for (; count < frames.length && functionOf[node] === frames[count]; count++)
    node = parentOf[node];
  return count;
}
