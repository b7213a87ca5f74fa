// A lane that shows a thread's markers.

import { element, freshContext } from "./dom.js";
import { duration } from "./text.js";

/** @import { Marker } from "./model.js" */

const MARKER_ROW_PIXELS = 16;
/** Markers in deeper rows are drawn over those in the last. */
const MAX_MARKER_ROWS = 4;
const MIN_MARKER_PIXELS = 3;

export class MarkerLane {
  row = element("div", "", "lane markers");
  #canvas = element("canvas");
  #rows = 1;

  /**
   * @param {Marker[]} markers @param {number} end The time at the right edge.
   * @param {(range: number[]) => void} onSpan Told of a span that was clicked.
   */
  constructor(markers, end, onSpan) {
    this.markers = markers;
    this.end = end;
    for (const [, , , row] of markers) this.#rows = Math.max(this.#rows, row + 1);
    this.#rows = Math.min(this.#rows, MAX_MARKER_ROWS);
    this.#canvas.style.height = `${this.#rows * MARKER_ROW_PIXELS}px`;
    const holder = element("div");
    holder.append(this.#canvas, element("div", "", "range"));
    this.row.append(element("span", "markers", "note"), holder);
    this.#canvas.onpointermove = (event) => {
      const marker = this.#markerAt(event);
      this.#canvas.title = marker ? describeMarker(marker) : "";
    };
    this.#canvas.onclick = (event) => {
      const marker = this.#markerAt(event);
      if (marker?.[2]) onSpan([marker[1], endOfMarker(marker)]);
    };
  }

  /** @param {number} width */
  paint(width) {
    const context = freshContext(this.#canvas, width, this.#rows * MARKER_ROW_PIXELS);
    context.font = "11px system-ui, sans-serif";
    for (const marker of this.markers) {
      const [left, top, size] = this.#boxOf(marker, width);
      context.fillStyle = marker[2] === null ? "#9a4fd1" : "#3572c6";
      context.fillRect(left, top + 1, size - 1, MARKER_ROW_PIXELS - 2);
      if (size > 20 && context.measureText(marker[0]).width < size - 6) {
        context.fillStyle = "#fff";
        context.fillText(marker[0], left + 3, top + 12);
      }
    }
  }

  /** Its left, top and width. @param {Marker} marker @param {number} width */
  #boxOf(marker, width) {
    const [left, right] = [marker[1], endOfMarker(marker)].map((time) => (width * time) / this.end);
    const top = Math.min(marker[3], this.#rows - 1) * MARKER_ROW_PIXELS;
    const size = Math.max(MIN_MARKER_PIXELS, right - left);
    return [Math.min(left, width - size), top, size];
  }

  /** @param {MouseEvent} event */
  #markerAt({ offsetX: x, offsetY: y }) {
    const width = this.#canvas.clientWidth;
    return this.markers.findLast((marker) => {
      const [left, top, size] = this.#boxOf(marker, width);
      return x >= left - 1 && x <= left + size && y >= top && y < top + MARKER_ROW_PIXELS;
    });
  }
}

/** @param {Marker} marker */
export function endOfMarker([, start, length]) {
  return start + Math.ceil((length ?? 0) / 1e3);
}

/** @param {Marker} marker */
function describeMarker([name, start, length]) {
  return `${name}\n${length === null ? "at" : `${duration(length)} from`} ${start / 1e6} s`;
}
