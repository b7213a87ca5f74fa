// Choosing samples: by range, thread, process, state, label and clock.

import assert from "node:assert/strict";
import { stackbeat } from "./user.js";

export async function selectsARangeAndAThread(user) {
  await user.open("typical");
  await user.drag(".activity", 0.25, 0.106);
  await user.sees("#selection", "Selected: 14.0 ms in 14 samples");
  await user.seesBox(0.2, 2, /^parse\n9.0 ms/);
  await user.enterRange("0.04", "0.05");
  assert.deepEqual((await user.rows())[0].slice(0, 2), ["100.0%", "10.0 ms"]);
  await user.click(".lane button", "worker");
  await user.sees("#selection", "Selected: 5.0 ms in 5 samples");
  await user.enterRange("0.04", "0.041");
  assert.deepEqual(await user.rows(), []);
  await user.click("#select-all");
  await user.seesBox(0.5, 0, /^all\n110.0 ms/);
}

export async function typingInFromLeavesToAlone(user) {
  await user.open("typical");
  await user.click("#from");
  await user.page.keyboard.type("0");
  await user.click("#to");
  await user.page.keyboard.type("0.05\n");
  assert.deepEqual([await user.value("#from"), await user.value("#to")], ["0", "0.05"]);
  await user.sees("#selection", "Selected: 50.0 ms in 50 samples");
}

export async function aBadRangeSaysWhatIsWrong(user) {
  await user.open("typical");
  await user.enterRange("0.08", "");
  for (const [from, to, problem] of [
    ["0.08", "0.02", /^From \(0.08 s\) must be less than To \(0.02 s\)/],
    ["0.08", "soon", /^To must be a number of seconds/],
    ["-1", "", /^From must be a number of seconds/],
    ["7", "", /^From must be before the profile's end, at 0.099 s/],
  ]) {
    await user.enterRange(from, to);
    await user.sees("#range-problem", problem);
    await user.sees("#range-problem", /Showing 0.08 s to the end.$/);
    await user.seesBox(0.5, 0, /^all\n20.0 ms/);
  }
  await user.enterRange("0.02", "0.08");
  assert.equal(await user.text("#range-problem"), "");
  await user.sees("#selection", "Selected: 60.0 ms in 60 samples");

  // The problem appears as the button goes down, and must not move what is being clicked.
  await user.click("#from");
  await user.press("x");
  await user.click(".lane button", "worker");
  await user.sees("#selection", "Selected: 35.0 ms in 35 samples");
}

export async function lanesHaveTheirTimesAndAreGroupedByProcess(user) {
  await user.open("processes");
  assert.deepEqual(await user.cells(".lane button"), [
    ["demo --fast", "pid 100", "100.0 ms"],
    ["worker", "tid 101", "55.0 ms"],
    ["main", "tid 100", "45.0 ms"],
    ["helper", "pid 200", "50.0 ms"],
  ]);
  for (const [name, heldKey, selected] of [
    ["worker", "", 55],
    ["main", "", 45],
    ["helper", "Control", 95],
    ["main", "Shift", 50],
    ["demo", "", 100],
  ]) {
    await user.click(".lane button", name, heldKey);
    await user.sees("#selection", `Selected: ${selected}.0 ms in ${selected} samples`);
  }
  await user.click(".lane button", "demo");
  await user.seesBox(0.5, 0, /^all\n160.0 ms/);
  await user.click(".activity");
  await user.sees("#selection", /^Selected: 100.0 ms/);
  await user.enterRange("0.04", "0.06");
  assert.deepEqual(await user.texts(".lane .time"), ["20.0 ms", "15.0 ms", "5.0 ms", "0"]);
}

export async function markersAreOnTheTimelineAndALabelCanBeSelected(user) {
  const lane = ".markers canvas";
  const markerAt = async (fraction, row) => {
    await user.page.mouse.move(...(await user.pointIn(lane, fraction, 16 * row + 8)));
    return user.withFirst(lane, (canvas) => canvas.title);
  };
  await user.open("annotated");
  assert.equal(await markerAt(0.2, 0), "frame\n40.0 ms from 0.01 s");
  assert.equal(await markerAt(0.55, 1), "fetch\n20.0 ms from 0.04 s");
  assert.equal(await markerAt(0.8, 0), "");
  assert.equal((await user.pixelIn(lane, 0.3, 8)).alpha, 255);
  assert.equal((await user.texts(".markers")).length, 2);

  await user.page.select("#label", "screen=cart");
  await user.sees("#selection", "Selected: 30.0 ms in 30 samples");
  await user.page.mouse.click(...(await user.pointIn(lane, 0.55, 24)));
  await user.sees("#selection", "Selected: 0 in 0 samples");
  await user.page.select("#label", "");
  await user.sees("#selection", "Selected: 20.0 ms in 20 samples");
}

export async function statesLookDifferentAreSummedAndFilter(user) {
  await user.open("both");
  await user.click("#clocks button", "Wall");
  assert.deepEqual(await user.texts(".state"), [
    "Running 40.0 ms (20.0%)",
    "Waiting for a CPU 20.0 ms (10.0%)",
    "Blocked 140.0 ms (70.0%)",
  ]);
  const [running, waiting, blocked] = await Promise.all(
    [0.2, 0.5, 0.8].map((fraction) => user.pixelIn(".activity", fraction, 18)),
  );
  assert.ok(running.red > running.blue && waiting.blue > waiting.red, "running and waiting");
  assert.ok(running.alpha === 255 && blocked.alpha > 0 && blocked.alpha < 160, "blocked is pale");
  assert.equal((await user.pixelIn(".activity", 0.2, 5)).alpha, 255);
  assert.equal((await user.pixelIn(".activity", 0.8, 12)).alpha, 0, "blocked is low");
  await user.seesBox(0.9, 1, /^idle\n100.0 ms .*, blocked 100.0 ms/);
  assert.ok((await user.colorOfBox(0.9, 1)).alpha < 160, "a box that is blocked is pale");

  await user.click(".state", "Running");
  assert.deepEqual(await user.names(), ["compute", "main"]);
  assert.equal((await user.pixelIn(".activity", 0.8, 18)).alpha, 0);
  await user.click(".state", "Waiting", "Control");
  await user.sees("#selection", /^Selected: 60.0 ms/);
  await user.page.select("#wait", "blocked in read");
  assert.deepEqual(await user.names(), ["fetch", "main"]);
}

export async function aRangeHoldsWhatTheCommandSays(user) {
  await user.open("both");
  for (const [clock, from, to, thread, expected] of [
    ["CPU", "0.0105", "0.02", "main", "9.0 ms"],
    ["Wall", "0.01", "0.03", "sleeper", "20.0 ms"],
    ["Wall", "0.0355", "0.0752", "main", "39.7 ms"],
  ]) {
    await user.click("#clocks button", clock);
    await user.enterRange(from, to);
    await user.click(".lane button", thread);
    await user.sees("#selection", new RegExp(`^Selected: ${expected}`));
    const filter = ["--clock", clock.toLowerCase(), "--from", from, "--to", to, "--thread", thread];
    assert.match(stackbeat("report", "both.sbt", ...filter), new RegExp(`^${expected} of`, "m"));
  }
}

export async function theClockSwitchKeepsTheChoices(user) {
  await user.open("both");
  await user.sees("#summary", /^40.0 ms of CPU time/);
  assert.equal(await user.isShown("#states"), false);
  await user.enterRange("0.02", "0.08");
  await user.click(".lane button", "main");
  await user.clickBox(0.5, 2);
  await user.paste("#search", "comp");
  await user.click("#clocks button", "Wall");
  await user.sees("#summary", /^200.0 ms of wall time/);
  await user.sees("#selection", /^Selected: 60.0 ms/);
  await user.seesBox(0.98, 2, /^compute\n40.0 ms/);
  await user.sees("#matches", "40.0 ms (100.0%) under 1 function in the zoom");
  await user.travel(-1);
  await user.sees("#summary", /^40.0 ms of CPU time/);

  await user.open("typical");
  assert.equal(await user.isShown("#clocks"), false);
}
