// Draws boxes on a canvas, the root at the top, and moves among them by pointer and keys.

import { isDark, neutralColor } from "./colors.js";
import { labelOf } from "./model.js";
import { byId, freshContext } from "./text.js";

/**
 * @typedef {import("./boxes.js").Box} Box
 * @typedef {{box: Box | null, x: number, width: number}} Slot With no box: many too thin to draw.
 *
 * @typedef {object} Look
 * @property {(box: Box, dark: boolean) => string} color
 * @property {(box: Box) => boolean} isDimmed
 * @property {(box: Box) => string[]} describe
 */

const ROW_HEIGHT = 20;
const THINNEST_BOX = 1.5;
const THINNEST_LABEL = 28;

export class Flame {
  #canvas = /** @type {HTMLCanvasElement} */ (byId("flame"));
  #scroller = byId("flame-scroller");
  /** By depth. @type {Slot[][]} */
  #rows = [];

  /** @param {Box} root @param {Look} look */
  constructor(root, look) {
    this.look = look;
    this.root = root;
    this.zoomed = root;
    this.cursor = root;
    const canvas = this.#canvas;
    canvas.onpointermove = (event) => this.#hover(this.#boxAt(event), event);
    canvas.onpointerleave = (event) => this.#hover(null, event);
    canvas.onclick = (event) => this.zoom(this.#boxAt(event) ?? this.zoomed);
    canvas.onkeydown = (event) => this.#press(event);
    this.#scroller.onscroll = () => this.paint();
    byId("unzoom").onclick = () => this.zoom(this.root);
  }

  /** Shows another tree, zoomed to the same place if it has one. @param {Box} root */
  show(root) {
    const sameWayUp = root.view.inverted === this.root.view.inverted;
    this.root = root;
    this.zoom(sameWayUp ? root.counterpart(this.zoomed) : root);
  }

  /** @param {Box} box */
  zoom(box) {
    this.zoomed = box;
    byId("unzoom").toggleAttribute("disabled", box === this.root);
    this.arrange();
    this.#point(box);
  }

  arrange() {
    const width = byId("flame-extent").clientWidth;
    const scale = width / this.zoomed.weight;
    this.#rows = this.zoomed.path.map((box) => [{ box, x: 0, width }]);
    for (let row = this.#rows[this.zoomed.depth]; ; this.#rows.push(row)) {
      row = row.flatMap((slot) => slotsUnder(slot, scale));
      if (row.length === 0) break;
    }
    byId("flame-extent").style.height = `${this.#rows.length * ROW_HEIGHT}px`;
    this.paint();
  }

  /** The canvas covers only the rows in sight, as browsers limit its size. */
  paint() {
    const { clientHeight: height, scrollTop } = this.#scroller;
    this.#canvas.style.height = `${Math.min(height, this.#rows.length * ROW_HEIGHT)}px`;
    const context = freshContext(this.#canvas, this.#canvas.clientWidth, this.#canvas.clientHeight);
    const dark = isDark();
    const ink = dark ? "#f4f5f7" : "#14161a";
    context.font = "12px system-ui, sans-serif";
    context.textBaseline = "middle";
    const first = Math.floor(scrollTop / ROW_HEIGHT);
    const inSight = this.#rows.slice(first, first + Math.ceil(height / ROW_HEIGHT) + 1);
    for (const [index, row] of inSight.entries()) {
      const y = (first + index) * ROW_HEIGHT - scrollTop;
      for (const { box, x, width } of row) {
        const isAbove = first + index < this.zoomed.depth;
        context.globalAlpha = box && this.look.isDimmed(box) ? 0.28 : isAbove ? 0.6 : 1;
        context.fillStyle = box ? this.look.color(box, dark) : neutralColor(dark);
        context.fillRect(x, y, Math.max(width - 1, width / 2), ROW_HEIGHT - 1);
        if (box && width >= THINNEST_LABEL) {
          context.globalAlpha = Math.sqrt(context.globalAlpha);
          context.fillStyle = ink;
          context.fillText(
            fitted(context, labelOf(box.func), width - 9),
            x + 4,
            y + ROW_HEIGHT / 2,
          );
        }
        if (box === this.cursor && box !== this.root) {
          context.globalAlpha = 1;
          context.strokeStyle = ink;
          context.strokeRect(x + 0.5, y + 0.5, Math.max(width - 2, 1), ROW_HEIGHT - 2);
        }
      }
    }
  }

  /** @param {MouseEvent} event */
  #boxAt({ offsetX, offsetY }) {
    const row = this.#rows[Math.floor((offsetY + this.#scroller.scrollTop) / ROW_HEIGHT)];
    return row?.find(({ x, width }) => offsetX >= x && offsetX < x + width)?.box ?? null;
  }

  /** @param {Box | null} box @param {MouseEvent} event */
  #hover(box, { clientX, clientY }) {
    const tooltip = byId("tooltip");
    tooltip.hidden = !box;
    if (!box) return;
    tooltip.textContent = this.look.describe(box).join("\n");
    tooltip.style.left = "0";
    const { offsetWidth: width, offsetHeight: height } = tooltip;
    const fitsBelow = clientY + 18 + height < innerHeight;
    tooltip.style.left = `${Math.max(0, Math.min(clientX + 12, innerWidth - width - 20))}px`;
    tooltip.style.top = `${fitsBelow ? clientY + 18 : clientY - height - 8}px`;
  }

  /** Puts the cursor on a box, and scrolls to it. @param {Box} box */
  #point(box) {
    this.cursor = box;
    byId("details").textContent = this.look.describe(box).join(" · ");
    byId("tooltip").hidden = true;
    const { scrollTop, clientHeight } = this.#scroller;
    const top = box.depth * ROW_HEIGHT;
    this.#scroller.scrollTop = Math.min(top, Math.max(scrollTop, top + ROW_HEIGHT - clientHeight));
    this.paint();
  }

  /** @param {KeyboardEvent} event */
  #press(event) {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    /** @param {number} depth */
    const drawn = (depth) => (this.#rows[depth] ?? []).flatMap(({ box }) => box ?? []);
    const row = drawn(this.cursor.depth);
    /** @type {Record<string, Box | null | undefined>} */
    const targets = {
      ArrowUp: this.cursor.parent,
      ArrowDown: drawn(this.cursor.depth + 1).find((box) => box.parent === this.cursor),
      ArrowLeft: row[row.indexOf(this.cursor) - 1],
      ArrowRight: row[row.indexOf(this.cursor) + 1],
    };
    if (event.key === "Enter") this.zoom(this.cursor);
    else if (event.key in targets) this.#point(targets[event.key] ?? this.cursor);
    else return;
    event.preventDefault();
  }
}

/** @param {Slot} slot @param {number} scale Pixels to a nanosecond. */
function slotsUnder({ box: parent, x }, scale) {
  /** @type {Slot[]} */
  const slots = [];
  let thin = 0;
  for (const box of parent?.children ?? []) {
    const width = box.weight * scale;
    if (width < THINNEST_BOX) {
      thin += width;
    } else {
      slots.push({ box, x, width });
      x += width;
    }
  }
  // Left blank, their room would read as the parent's own time.
  if (thin > 0.25) slots.push({ box: null, x, width: thin });
  return slots;
}

/**
 * A label that is too long loses its brackets, then its namespaces, and only then its end.
 * @param {CanvasRenderingContext2D} context @param {string} label @param {number} room
 */
function fitted(context, label, room) {
  const mostLetters = Math.ceil(room / 3);
  let bare = label.replace(/(?<=.)\([^()]*\)( const)?$|\[abi:\w+\]/g, "");
  for (let depth = 0; depth < 4; depth++) bare = bare.replace(/(?<=\w)<[^<>]*>/g, "");
  const parts = bare.split(/::(?![^<]*>::)/);
  const tails = [parts.length, 2, 1].map((count) => parts.slice(-count).join("::"));
  for (const text of [label, ...tails]) {
    if (text.length <= mostLetters && context.measureText(text).width <= room) return text;
  }
  let kept = tails[2].slice(0, mostLetters);
  while (kept !== "") {
    const { width } = context.measureText(`${kept}…`);
    if (width <= room) break;
    kept = kept.slice(0, Math.floor((kept.length * room) / width));
  }
  return `${kept}…`;
}
