// Profiles that are lossy, empty or very deep, or whose names look like markup.

import assert from "node:assert/strict";
import { ROW_HEIGHT } from "./user.js";

export async function lossesAndCutStacksAreInPlainSight(user) {
  await user.open("lossy");
  await user.sees("#warnings", /7 stacks dropped because no slot was free/);
  await user.sees("#warnings", /did not reach the root/);
  await user.sees("#summary", /counted by the kernel/);
  await user.seesBox(0.1, 1, /^\[truncated\]/);
}

export async function namesStayText(user) {
  const name = process.env.NAME;
  await user.open("awkward");
  await user.sees("#title", name);
  await user.sees(".lane .title", name);
  assert.ok((await user.text("#warnings")).includes(name));
  assert.ok((await user.boxAt(0.5, 1)).startsWith(name));
  assert.deepEqual(await user.names(), [name]);
  assert.equal((await user.texts("#label option")).at(-1), `${name}=${name}`);
  await user.page.mouse.move(...(await user.pointIn(".markers canvas", 0.5, 8)));
  assert.ok((await user.withFirst(".markers canvas", (it) => it.title)).startsWith(name));
  await user.click("#rows .name");
  await user.sees("#matches", /100.0%/);
  await user.sees("#calls-name", name);
  assert.equal((await user.texts("img, body script")).length, 2);
}

export async function opensWithNoSamples(user) {
  await user.open("empty");
  await user.seesBox(0.5, 0, /^all\n0/);
  await user.press("+", "ArrowDown", "n", "i");
  assert.deepEqual(await user.rows(), []);
  await user.sees("#no-samples", "No samples to show.");
}

export async function reachesTheEndOfTheDeepestStack(user) {
  await user.open("deep");
  await user.withFirst("#flame-scroller", (it) => it.scrollTo(0, it.scrollHeight));
  await user.settle();
  const height = await user.withFirst("#flame", (canvas) => canvas.clientHeight);
  await user.seesBox(0.5, height / ROW_HEIGHT - 0.7, /^bottom/);
  await user.paste("#search", "bottom");
  await user.press("ArrowDown", "Enter");
  await user.reload();
  await user.sees("#details", /^bottom/);
}
