// A lane for each thread, in which threads, a range of time and a label are chosen.

import { endOfMarker, MarkerLane } from "./markers.js";
import { heaviestLabels } from "./model.js";
import { byId, counted, element, freshContext, inputById } from "./text.js";

/**
 * @typedef {import("./model.js").Track} Track
 * @typedef {{tracks: Track[], row: HTMLElement, button: HTMLElement, canvas: HTMLCanvasElement}} Lane
 */

/** Lighter threads share one last lane. */
const MAX_LANES = 100;
/** Lighter labels are not offered. */
const MAX_LABELS = 500;
const BAR_PIXELS = 3;

export class Timeline {
  /** @type {import("./model.js").Choice} */
  choice = { range: null, tracks: new Set(), label: "" };
  /** @type {MarkerLane[]} */
  #markerLanes = [];
  #labelMenu = /** @type {HTMLSelectElement} */ (byId("label"));
  /** @type {Lane[]} */
  #lanes = [];
  /** Just past the last sample or marker. */
  #end = 1;

  /** @param {Track[]} threads Heaviest first. @param {() => void} onChoice */
  constructor(threads, onChoice) {
    this.onChoice = onChoice;
    for (const { timeSteps, markers } of threads) {
      const last = timeSteps.reduce((time, step) => time + step, 0);
      this.#end = Math.max(this.#end, last + 1);
      for (const marker of markers) this.#end = Math.max(this.#end, endOfMarker(marker) + 1);
    }
    for (const track of threads.slice(0, MAX_LANES)) this.#addLane(track.title, [track]);
    const rest = threads.slice(MAX_LANES);
    if (rest.length > 0) this.#addLane(counted(rest.length, "more thread"), rest);
    this.#addAxis();
    this.#offerLabels();
    for (const id of ["from", "to"]) byId(id).onchange = () => this.#readRange();
    byId("select-all").onclick = () => {
      this.choice = { range: null, tracks: new Set(), label: "" };
      this.#commit();
    };
    this.#showChoice();
  }

  hasChoice() {
    const { range, tracks, label } = this.choice;
    return range !== null || tracks.size > 0 || label !== "";
  }

  /** A bar's height is the part of its time that the lane's threads were busy. */
  paint() {
    for (const lane of this.#markerLanes) lane.paint();
    const width = this.#lanes[0]?.canvas.clientWidth ?? 0;
    const height = 21;
    for (const { tracks, canvas } of this.#lanes) {
      const bars = busyness(tracks, this.#end, Math.max(1, Math.floor(width / BAR_PIXELS)));
      const full = Math.max(1, ...bars);
      const context = freshContext(canvas, width, height);
      context.fillStyle = "#e8834a";
      for (const [index, busy] of bars.entries()) {
        const size = busy > 0 ? Math.max(1, ((height - 2) * busy) / full) : 0;
        const [left, right] = [index, index + 1].map((at) =>
          Math.round((at * width) / bars.length),
        );
        context.fillRect(left, height - size, right - left, size);
      }
    }
  }

  /** @param {string} title @param {Track[]} tracks */
  #addLane(title, tracks) {
    const row = byId("lanes").appendChild(element("div", "", "lane"));
    const button = row.appendChild(element("button", title));
    button.title = `${title}: click to choose`;
    button.onclick = () => {
      const chosen = this.choice.tracks;
      for (const track of tracks) if (!chosen.delete(track)) chosen.add(track);
      this.#commit();
    };
    const canvas = element("canvas");
    row.appendChild(element("div")).append(canvas, element("div", "", "range"));
    canvas.onpointerdown = (event) => this.#drag(canvas, event);
    this.#lanes.push({ tracks, row, button, canvas });
    const markers = tracks.flatMap((track) => track.markers);
    if (markers.length > 0) this.#addMarkerLane(markers);
  }

  /** @param {import("./model.js").Marker[]} markers */
  #addMarkerLane(markers) {
    const lane = new MarkerLane(markers, this.#end, (range) => {
      this.choice.range = range;
      this.#commit();
    });
    byId("lanes").append(lane.row);
    this.#markerLanes.push(lane);
  }

  #offerLabels() {
    const labels = heaviestLabels().slice(0, MAX_LABELS).sort();
    for (const label of labels) this.#labelMenu.add(new Option(label, label));
    this.#labelMenu.hidden = labels.length === 0;
    this.#labelMenu.onchange = () => {
      this.choice.label = this.#labelMenu.value;
      this.#commit();
    };
  }

  #addAxis() {
    const power = 10 ** Math.max(0, Math.floor(Math.log10(this.#end / 10)));
    const step = power * ([1, 2, 5].find((times) => this.#end / (times * power) <= 12) ?? 10);
    for (let time = 0; time < 0.96 * this.#end; time += step) {
      const label = byId("axis").appendChild(element("span", `${time / 1e6} s`));
      label.style.left = `${(100 * time) / this.#end}%`;
    }
  }

  /** @param {HTMLCanvasElement} canvas @param {PointerEvent} start */
  #drag(canvas, start) {
    if (start.button !== 0) return;
    const { left, width } = canvas.getBoundingClientRect();
    /** @param {PointerEvent} event */
    const timeAt = (event) =>
      Math.round(this.#end * Math.min(1, Math.max(0, (event.clientX - left) / width)));
    canvas.setPointerCapture(start.pointerId);
    canvas.onpointermove = (event) => {
      const isClick = Math.abs(event.clientX - start.clientX) < 3;
      this.choice.range = isClick ? null : [timeAt(start), timeAt(event)].sort((a, b) => a - b);
      this.#showChoice();
    };
    canvas.onlostpointercapture = () => {
      canvas.onpointermove = null;
      this.#commit();
    };
    this.choice.range = null;
  }

  #readRange() {
    const [from, to] = ["from", "to"].map((id) => Math.round(1e6 * inputById(id).valueAsNumber));
    const isOpen = Number.isNaN(from) && Number.isNaN(to);
    this.choice.range = isOpen ? null : [from || 0, Number.isNaN(to) ? this.#end : to];
    this.#commit();
  }

  #commit() {
    this.#showChoice();
    this.onChoice();
  }

  #showChoice() {
    const { range, tracks } = this.choice;
    const [from, to] = range ?? [0, this.#end];
    for (const [id, time] of Object.entries({ from, to })) {
      inputById(id).placeholder = String(Math.round(time / 1e3) / 1e3);
      inputById(id).value = range ? String(time / 1e6) : "";
    }
    const { style } = byId("lanes");
    style.setProperty("--range", range ? "block" : "none");
    style.setProperty("--from", `${Math.min(100, Math.max(0, (100 * from) / this.#end))}%`);
    style.setProperty("--to", `${Math.max(0, 100 - (100 * to) / this.#end)}%`);
    for (const lane of this.#lanes) {
      const isChosen = tracks.has(lane.tracks[0]);
      lane.button.ariaPressed = String(isChosen);
      lane.row.classList.toggle("left-out", tracks.size > 0 && !isChosen);
    }
    this.#labelMenu.value = this.choice.label;
    byId("select-all").toggleAttribute("disabled", !this.hasChoice());
  }
}

/**
 * For each of `count` equal spans, how many threads were busy. A sample stands for the time before
 * it, back to its thread's last sample at most.
 * @param {Track[]} tracks @param {number} end @param {number} count
 */
function busyness(tracks, end, count) {
  const bars = new Float64Array(count);
  const scale = count / end;
  for (const { timeSteps, weights } of tracks) {
    for (let index = 0, stop = 0; index < weights.length; index++) {
      const gap = timeSteps[index] * scale;
      stop += gap;
      const start = Math.max(0, stop - Math.min(gap, (weights[index] / 1e3) * scale));
      for (let bar = Math.floor(start); bar <= stop && bar < count; bar++) {
        bars[bar] += Math.max(1e-6, Math.min(stop, bar + 1) - Math.max(start, bar));
      }
    }
  }
  return bars;
}
