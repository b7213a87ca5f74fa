// Paints rows of boxes, and their labels.

import { isDark, neutralColor } from "./colors.js";
import { ROW_HEIGHT } from "./layout.js";
import { shorterForms } from "./names.js";

/**
 * @import { Box } from "./boxes.js"
 * @import { Slot } from "./layout.js"
 *
 * @typedef {object} Look
 * @property {(box: Box, dark: boolean) => string} color
 * @property {(box: Box) => number} paleShare The part of a box that is drawn paler.
 * @property {(box: Box) => string} label
 * @property {(box: Box) => string[]} describe
 *
 * @typedef {object} Scene
 * @property {Look} look
 * @property {Uint8Array | null} marked By function. The others fade.
 * @property {Box} zoomed
 * @property {Box} cursor
 */

const THINNEST_LABEL = 28;
const FEWEST_CLASS_LETTERS = 3;
const LABEL_MARGIN = 4;
const FADED_ALPHA = 0.25;
const ABOVE_ZOOM_ALPHA = 0.6;
const PALE_ALPHA = 0.4;

/**
 * @param {CanvasRenderingContext2D} context @param {Slot[][]} rows
 * @param {number} top Where the first of the rows lies. @param {Scene} scene
 */
export function paintRows(context, rows, top, { look, marked, zoomed, cursor }) {
  const dark = isDark();
  const ink = dark ? "#f4f5f7" : "#14161a";
  context.font = "12px system-ui, sans-serif";
  context.textBaseline = "middle";
  for (const [index, row] of rows.entries()) {
    const y = top + index * ROW_HEIGHT;
    for (const slot of row) {
      const { box, isCrowd, x, width } = slot;
      const lit = marked && litBoxIn(slot, marked);
      const plainAlpha = box.depth < zoomed.depth ? ABOVE_ZOOM_ALPHA : 1;
      const alpha = lit ? 1 : marked ? FADED_ALPHA : plainAlpha;
      const filled = Math.max(width - 1, width / 2);
      const pale = marked || isCrowd ? 0 : filled * look.paleShare(box);
      context.fillStyle = isCrowd && !lit ? neutralColor(dark) : look.color(lit ?? box, dark);
      context.globalAlpha = alpha;
      context.fillRect(x, y, filled - pale, ROW_HEIGHT - 1);
      context.globalAlpha = alpha * PALE_ALPHA;
      if (pale > 0) context.fillRect(x + filled - pale, y, pale, ROW_HEIGHT - 1);
      // Colour alone would not set a thin or grey match apart.
      if (lit) outline(context, slot, y, ink, 0.5);
      if (isCrowd) continue;
      if (width >= THINNEST_LABEL) {
        const label = fitted(context, look.label(box), width - 2 * LABEL_MARGIN - 1);
        context.globalAlpha = Math.sqrt(alpha);
        context.fillStyle = ink;
        context.fillText(label, x + LABEL_MARGIN, y + ROW_HEIGHT / 2);
      }
      if (box === cursor && box.parent) outline(context, slot, y, ink, 2);
    }
  }
}

/**
 * @param {CanvasRenderingContext2D} context @param {Slot} slot @param {number} y
 * @param {string} ink @param {number} thickness
 */
function outline(context, { x, width }, y, ink, thickness) {
  context.globalAlpha = 1;
  context.strokeStyle = ink;
  context.lineWidth = thickness;
  const size = [Math.max(width - 1 - thickness, 1), ROW_HEIGHT - 1 - thickness];
  context.strokeRect(x + thickness / 2, y + thickness / 2, size[0], size[1]);
}

/** @param {Slot} slot @param {Uint8Array} marked */
function litBoxIn({ box, isCrowd }, marked) {
  if (!isCrowd) return marked[box.func] ? box : null;
  return box.parent?.children.find((it) => it.start >= box.start && marked[it.func]) ?? null;
}

/**
 * The longest form of a label that fits. The class is cut before the method is.
 * @param {CanvasRenderingContext2D} context @param {string} label @param {number} room
 */
function fitted(context, label, room) {
  const { forms, owner, method } = shorterForms(label);
  /** @param {string} text */
  const fits = (text) => text.length <= room / 3 && context.measureText(text).width <= room;
  const whole = forms.find(fits);
  if (whole !== undefined) return whole;
  if (!fits(method)) return cutToFit(context, method, room);
  const cutOwner = cutToFit(context, owner, room - context.measureText(method).width);
  return cutOwner.length > FEWEST_CLASS_LETTERS ? cutOwner + method : method;
}

/** @param {CanvasRenderingContext2D} context @param {string} text @param {number} room */
function cutToFit(context, text, room) {
  let kept = text.slice(0, Math.ceil(room / 3));
  while (kept !== "") {
    const { width } = context.measureText(`${kept}…`);
    if (width <= room) break;
    kept = kept.slice(0, Math.floor((kept.length * room) / width));
  }
  return kept && `${kept}…`;
}
