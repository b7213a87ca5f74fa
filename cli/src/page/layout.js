// Where each box lies: the rows of a flame graph, for the part of its width that is in sight.

/**
 * @import { Box } from "./boxes.js"
 *
 * @typedef {object} Slot
 * @property {Box} box
 * @property {boolean} isCrowd Whether it stands for `box` and all its lighter siblings, which are
 * too thin to draw. Left blank, their room would read as their parent's own time.
 * @property {number} x
 * @property {number} width
 *
 * @typedef {{start: number, weight: number}} Span A part of the graph's width, in nanoseconds.
 */

export const ROW_HEIGHT = 18;
const THINNEST_BOX = 1.5;
const THINNEST_CROWD = 0.25;

/** The slots by depth. @param {Box} zoomed @param {Span} sight @param {number} width */
export function layOut(zoomed, sight, width) {
  const scale = width / sight.weight;
  /** @type {Slot[][]} */
  const rows = zoomed.path.map((box) => [{ box, isCrowd: false, x: 0, width }]);
  for (;;) {
    /** @type {Slot[]} */
    const row = [];
    for (const parent of rows[rows.length - 1]) {
      const children = parent.isCrowd ? [] : parent.box.children;
      for (const box of children) {
        const isCrowd = box.weight * scale < THINNEST_BOX;
        const last = isCrowd ? children[children.length - 1] : box;
        const x = Math.max(0, (box.start - sight.start) * scale);
        const right = Math.min(width, (last.start + last.weight - sight.start) * scale);
        if (right - x > THINNEST_CROWD) row.push({ box, isCrowd, x, width: right - x });
        if (isCrowd || x >= width) break;
      }
    }
    if (row.length === 0) return rows;
    rows.push(row);
  }
}

/** A span of that start and weight, moved or cut to lie in `box`. @param {Box} box @param {Span} span */
export function spanWithin(box, span) {
  const weight = Math.min(box.weight, Math.max(1, span.weight));
  const start = Math.max(box.start, Math.min(span.start, box.start + box.weight - weight));
  return { start, weight };
}
