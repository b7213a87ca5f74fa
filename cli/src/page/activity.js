// Paints what threads did over time. Work makes tall, strong bars, and sleep makes a low, pale one.

import { freshContext } from "./dom.js";

/** @import { Clock, Track } from "./model.js" */

/** In the order in which they are stacked. A height is that of a bar that is all in the state. */
export const STATE_STYLES = [
  { state: "running", title: "Running", color: "#e8834a", height: 1 },
  { state: "runnable", title: "Waiting for a CPU", color: "#9a6ae0", height: 1 },
  { state: "stopped", title: "Stopped", color: "#d6456b", height: 0.5 },
  { state: "unknown", title: "State unknown", color: "#8a919e", height: 0.5 },
  { state: "blocked", title: "Blocked", color: "#6f9bd180", height: 0.25 },
];
const LANE_PIXELS = 20;
const BAR_PIXELS = 3;

/**
 * For each of a clock's details, its position in `STATE_STYLES`, or -1 if it is left out.
 * @param {Clock} clock @param {(details: import("./model.js").Details) => boolean} keeps
 */
export function stylesOfDetails(clock, keeps) {
  return clock.details.map((details) => {
    if (!keeps(details)) return -1;
    return clock.name === "wall" ? STATE_STYLES.findIndex((it) => it.state === details.state) : 0;
  });
}

/**
 * @param {HTMLCanvasElement} canvas @param {number} width @param {Track[]} tracks
 * @param {number[]} styles As `stylesOfDetails` gives them. @param {number} end
 */
export function paintActivity(canvas, width, tracks, styles, end) {
  const count = Math.max(1, Math.floor(width / BAR_PIXELS));
  const layers = occupancy(tracks, styles, end, count);
  const heights = new Float64Array(count);
  for (const [style, bars] of layers.entries()) {
    for (let bar = 0; bar < count; bar++) heights[bar] += bars[bar] * STATE_STYLES[style].height;
  }
  // Many sleeping threads must not add up to the look of a busy one.
  const asleep = layers[layers.length - 1];
  const mostAsleep = Math.max(1, ...asleep);
  const blockedHeight = STATE_STYLES[layers.length - 1].height;
  const tallest = Math.max(
    1,
    ...heights.map((height, bar) => height - asleep[bar] * blockedHeight),
  );
  const context = freshContext(canvas, width, LANE_PIXELS);
  const tops = new Float64Array(count).fill(LANE_PIXELS);
  for (const [style, bars] of layers.entries()) {
    const { color, height } = STATE_STYLES[style];
    const scale = ((LANE_PIXELS - 2) * height) / (bars === asleep ? mostAsleep : tallest);
    context.fillStyle = color;
    for (let bar = 0; bar < count; bar++) {
      if (bars[bar] === 0) continue;
      const size = Math.min(tops[bar] - 1, Math.max(1, bars[bar] * scale));
      const left = Math.round((bar * width) / count);
      tops[bar] -= size;
      context.fillRect(left, tops[bar], Math.round(((bar + 1) * width) / count) - left, size);
    }
  }
}

/**
 * By style, and for each of `count` equal spans, how many threads were in that state. A sample
 * stands for the time before it, back to its thread's last sample at most.
 * @param {Track[]} tracks @param {number[]} styles @param {number} end @param {number} count
 */
function occupancy(tracks, styles, end, count) {
  const layers = STATE_STYLES.map(() => new Float64Array(count));
  const scale = count / end;
  for (const { timeSteps, weights, details } of tracks) {
    for (let index = 0, stop = 0; index < weights.length; index++) {
      const gap = timeSteps[index] * scale;
      stop += gap;
      const style = styles[details ? details[index] : 0];
      if (style < 0) continue;
      const start = Math.max(0, stop - Math.min(gap, (weights[index] / 1e3) * scale));
      for (let bar = Math.floor(start); bar <= stop && bar < count; bar++) {
        layers[style][bar] += Math.max(1e-6, Math.min(stop, bar + 1) - Math.max(start, bar));
      }
    }
  }
  return layers;
}
