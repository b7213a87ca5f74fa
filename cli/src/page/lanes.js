// A lane for each process and thread of one clock, with its time. A click on a name chooses it.

import { paintActivity } from "./activity.js";
import { byId, chosenAfterClick, element } from "./dom.js";
import { MarkerLane } from "./markers.js";
import { processes, threads } from "./model.js";
import { counted, duration } from "./text.js";
import { change, view } from "./view.js";

/**
 * @import { Clock, Track } from "./model.js"
 *
 * @typedef {object} Lane
 * @property {number[]} members Its threads.
 * @property {HTMLElement} row
 * @property {HTMLElement} button
 * @property {HTMLElement} time
 * @property {HTMLCanvasElement} canvas
 */

/** Lighter threads share one last lane. */
const MAX_LANES = 100;

export class Lanes {
  /** @type {Lane[]} */
  #lanes = [];
  /** @type {MarkerLane[]} */
  #markerLanes = [];
  /** By thread. @type {Track[][]} */
  #tracks = threads.map(() => []);

  /** @param {Clock} clock @param {number} end The time at the right edge. */
  constructor(clock, end) {
    this.end = end;
    const weights = new Float64Array(threads.length);
    for (const track of clock.tracks) {
      if (track.thread === null) continue;
      this.#tracks[track.thread].push(track);
      // Threads that live equally long have equal wall time, so those that work come first.
      for (const [index, weight] of track.weights.entries()) {
        const isBlocked = clock.details[track.details?.[index] ?? 0].state === "blocked";
        weights[track.thread] += isBlocked ? weight / 1e6 : weight;
      }
    }
    const heaviestFirst = [...threads.keys()].sort((a, b) => weights[b] - weights[a]);
    const rest = new Set(heaviestFirst.slice(MAX_LANES));
    const groups = [...Map.groupBy(heaviestFirst, (thread) => threads[thread][2]).values()];
    const groupWeights = new Map(groups.map((members) => [members, sumOver(members, weights)]));
    groups.sort((a, b) => (groupWeights.get(b) ?? 0) - (groupWeights.get(a) ?? 0));
    byId("lanes").replaceChildren();
    for (const members of groups.filter((members) => !rest.has(members[0]))) {
      this.#addProcess(members, rest, groups.length > 1);
    }
    if (rest.size > 0) this.#addLane(counted(rest.size, "more thread"), "", [...rest], "");
  }

  /** @param {number} width @param {number[]} styles By details. */
  paint(width, styles) {
    for (const lane of this.#markerLanes) lane.paint(width);
    for (const { members, canvas } of this.#lanes) {
      const tracks = members.flatMap((thread) => this.#tracks[thread]);
      paintActivity(canvas, width, tracks, styles, this.end);
    }
  }

  /** @param {Float64Array} byThread @param {number[]} chosenThreads */
  show(byThread, chosenThreads) {
    const chosen = new Set(chosenThreads);
    for (const { members, row, button, time } of this.#lanes) {
      time.textContent = duration(sumOver(members, byThread));
      button.ariaPressed = String(members.every((thread) => chosen.has(thread)));
      const isLeftOut = chosen.size > 0 && !members.some((thread) => chosen.has(thread));
      row.classList.toggle("left-out", isLeftOut);
    }
  }

  /** @param {number[]} members @param {Set<number>} rest @param {boolean} hasHeading */
  #addProcess(members, rest, hasHeading) {
    const [pid, command] = processes[threads[members[0]][2]];
    // The program's folder would leave no room for its name.
    const title = command.replace(/^[^ ]*\/(?=[^ ])/, "");
    if (hasHeading) {
      const lane = this.#addLane(title, `pid ${pid}`, members, "process");
      const [name, tid] = threads[members[0]];
      const onlyThread = members.length === 1 ? `, thread ${name}, tid ${tid}` : "";
      lane.button.title = `${command} (pid ${pid}${onlyThread})`;
      if (members.length === 1) return;
    }
    for (const thread of members.filter((thread) => !rest.has(thread))) {
      const [name, tid] = threads[thread];
      const lane = this.#addLane(name, `tid ${tid}`, [thread], hasHeading ? "nested" : "");
      lane.button.title = `${name} (pid ${pid}, tid ${tid})`;
    }
  }

  /** @param {string} name @param {string} id @param {number[]} members @param {string} style */
  #addLane(name, id, members, style) {
    const row = byId("lanes").appendChild(element("div", "", `lane ${style}`));
    const button = row.appendChild(element("button"));
    const time = element("span", "", "time");
    button.append(element("span", name, "title"), element("span", id, "id"), time);
    button.onclick = (event) => change({ threads: chosenAfterClick(view.threads, members, event) });
    const canvas = element("canvas", "", "activity");
    row.appendChild(element("div")).append(canvas, element("div", "", "range"));
    const lane = { members, row, button, time, canvas };
    this.#lanes.push(lane);
    if (style !== "process" || members.length === 1) this.#addMarkerLane(members);
    return lane;
  }

  /** @param {number[]} members */
  #addMarkerLane(members) {
    const markers = members.flatMap((thread) => this.#tracks[thread]).flatMap((it) => it.markers);
    if (markers.length === 0) return;
    const lane = new MarkerLane(markers, this.end, ([from, to]) => change({ from, to }));
    byId("lanes").append(lane.row);
    this.#markerLanes.push(lane);
  }
}

/** @param {number[]} members @param {Float64Array} byThread */
function sumOver(members, byThread) {
  return members.reduce((sum, thread) => sum + byThread[thread], 0);
}
