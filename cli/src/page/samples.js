// Chooses among a clock's samples by the rules of the command's filters, and adds them up.

import { nodeCount, threads } from "./model.js";
import { sumByNode } from "./sums.js";

/**
 * @import { Clock, Details } from "./model.js"
 * @typedef {Pick<import("./view.js").View, "from" | "to" | "threads" | "label" | "states">} Filter
 */

/** @param {Clock} clock @param {Filter} filter */
export function isFiltering(clock, { from, to, threads, label, states }) {
  const choosesStates = clock.name === "wall" && states.length > 0;
  return from !== null || to !== null || threads.length > 0 || label !== "" || choosesStates;
}

/** @param {Details} details @param {string} label */
export function hasLabel(details, label) {
  return label === "" || details.labels.includes(label);
}

/** Only wall samples differ in state. @param {Clock} clock @param {Details} details @param {string[]} states */
export function hasState(clock, { state, description }, states) {
  if (clock.name !== "wall" || states.length === 0) return true;
  return states.includes(state) || states.includes(description);
}

/**
 * The chosen samples' weights and number. The sums by thread ignore the choice of threads, and
 * those by details ignore the choice of states, so that each shows what choosing it would give.
 * @param {Clock} clock @param {Filter} filter
 */
export function gather(clock, filter) {
  const isWall = clock.name === "wall";
  const self = new Float64Array(nodeCount);
  const blocked = new Float64Array(isWall ? nodeCount : 0);
  const byThread = new Float64Array(threads.length);
  const byDetails = new Float64Array(clock.details.length);
  const labelFits = clock.details.map((details) => hasLabel(details, filter.label));
  const stateFits = clock.details.map((details) => hasState(clock, details, filter.states));
  const isBlocked = clock.details.map(({ state }) => state === "blocked");
  const chosenThreads = new Set(filter.threads);
  const [from, to] = [filter.from ?? -Infinity, filter.to ?? Infinity];
  let samples = 0;
  for (const { thread, timeSteps, weights, nodes, details } of clock.tracks) {
    if (thread === null) {
      // Unsampled time has no thread and no moment, so it passes no filter.
      if (!isFiltering(clock, filter)) self[nodes[0]] += weights[0];
      continue;
    }
    const isChosen = chosenThreads.size === 0 || chosenThreads.has(thread);
    for (let index = 0, time = 0; index < nodes.length; index++) {
      time += timeSteps[index];
      const kind = details ? details[index] : 0;
      let weight = weights[index];
      if (isWall) {
        // A wall sample stands for the span that ends at its moment.
        weight = Math.min(weight, (time - from) * 1e3) - Math.max(0, (time - to) * 1e3);
        if (weight <= 0) continue;
      } else if (time < from || time >= to) {
        continue;
      }
      if (!labelFits[kind]) continue;
      if (isChosen) byDetails[kind] += weight;
      if (!stateFits[kind]) continue;
      byThread[thread] += weight;
      if (!isChosen) continue;
      self[nodes[index]] += weight;
      if (isBlocked[kind]) blocked[nodes[index]] += weight;
      samples++;
    }
  }
  const weights = { shown: sumByNode(self), other: isWall ? sumByNode(blocked) : null };
  return { weights, samples, byThread, byDetails };
}

/** The weight of each of a clock's details, whatever the filter. @param {Clock} clock */
export function sumByDetails(clock) {
  const sums = new Float64Array(clock.details.length);
  for (const { details = [], weights } of clock.tracks) {
    for (let index = 0; index < details.length; index++) sums[details[index]] += weights[index];
  }
  return sums;
}

/**
 * The weight of each text, such as a label or a state, that the clock's details have.
 * @param {Clock} clock @param {Float64Array} byDetails @param {(details: Details) => string[]} textsOf
 */
export function sumByText(clock, byDetails, textsOf) {
  /** @type {Map<string, number>} */
  const sums = new Map();
  for (const [kind, details] of clock.details.entries()) {
    for (const text of textsOf(details)) sums.set(text, (sums.get(text) ?? 0) + byDetails[kind]);
  }
  return sums;
}

/** The labels that samples have, heaviest first. @param {Clock} clock */
export function heaviestLabels(clock) {
  const sums = sumByText(clock, sumByDetails(clock), ({ labels }) => labels);
  const sampled = [...sums].filter(([, weight]) => weight > 0);
  return sampled.sort((a, b) => b[1] - a[1]).map(([label]) => label);
}
