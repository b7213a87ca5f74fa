// Finding functions: search, the table, and callers and callees.

import assert from "node:assert/strict";
import { stackbeat } from "./user.js";

export async function searchesAndSorts(user) {
  await user.open("typical");
  await user.paste("#search", "WAL");
  await user.sees("#matches", "25.0 ms (22.7%) under 1 function");
  assert.equal((await user.colorOfBox(0.65, 2)).alpha, 255);
  assert.ok((await user.colorOfBox(0.3, 2)).alpha < 100, "what does not match fades");
  const walk = ["9.1%", "10.0 ms", "22.7%", "25.0 ms", "walk", "demo", "demo.c"];
  assert.deepEqual(await user.rows(), [walk]);

  await user.paste("#search", "");
  assert.deepEqual((await user.names()).slice(0, 2), ["hash", "parse"]);
  await user.click("th button", "Total");
  assert.deepEqual((await user.names()).slice(0, 3), ["hash", "work", "main"]);
  await user.click("th button", "Function");
  assert.deepEqual(await user.names(), ["[unsampled]", "hash", "main", "parse", "walk", "work"]);
  await user.click("th button", "Function");
  assert.equal((await user.names())[0], "work");
  await user.click("#rows .name", "hash");
  await user.sees("#matches", "70.0 ms (63.6%) under this function");
}

export async function searchFindsWhatIsVisible(user) {
  await user.open("names");
  const shortened = (await user.names()).find((name) => name.includes("…"));
  assert.equal(shortened, "corpus::Index<…>::rank(…) const");
  for (const [query, total] of [
    ["Symbol", "5.0 ms"],
    [shortened, "10.0 ms"],
    ["corpus:: Index<…>::rank(…) const", "10.0 ms"],
    ["Index::rank", "10.0 ms"],
    ["visitApp…", "12.0 ms"],
    ["Attr.visit*", "12.0 ms"],
    ["Att…visitApply", "12.0 ms"],
  ]) {
    await user.paste("#search", query);
    await user.sees("#matches", new RegExp(`^${total} .* under 1 function$`));
  }
  await user.paste("#search", '"visitApply"');
  await user.sees("#matches", "No function matches");
}

export async function searchTakesTheCommandsPatterns(user) {
  await user.open("names");
  for (const pattern of [
    "*.visit*",
    "*Symbol*",
    "corpus::Index<…>::rank",
    "*flags",
    '"lookup"',
    "const*",
  ]) {
    const name = pattern.replaceAll('"', "");
    const [total] = stackbeat("report", "names.sbt", "--function", name).match(/^\S+ ms(?= of)/m);
    await user.paste("#search", pattern);
    await user.sees("#matches", new RegExp(`^${total} `));
  }
}

/** The box that the readout names must be painted in full colour, with a label, in the window. */
async function seesLitNeedle(user, weight, position) {
  await user.settle();
  await user.sees("#details", new RegExp(`^needle · ${weight}`));
  await user.sees("#position", position);
  assert.ok((await user.labelsInGraph()).includes("needle"), "the match is not in the graph");
  const isAnyLit = (canvas) => {
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    return data.some((red, at) => at % 4 === 0 && red > 200 && data[at + 3] === 255);
  };
  assert.ok(await user.withFirst("#flame", isAnyLit), "no box is lit");
  for (const part of ["#flame", "#details"]) assert.ok(await user.isInWindow(part), part);
}

export async function matchesComeIntoSight(user) {
  await user.open("haystack");
  assert.ok(!(await user.labelsInGraph()).includes("needle"));
  await user.paste("#search", "needle");
  await seesLitNeedle(user, "500.0 ms", "1 of 2");
  await user.press("Enter");
  await seesLitNeedle(user, "1.0 ms", "2 of 2");
  await user.sees("#matches", /^501.0 ms/);
  await user.click("#previous");
  await seesLitNeedle(user, "500.0 ms", "1 of 2");
  await user.click("#invert");
  await seesLitNeedle(user, "501.0 ms", "1 of 1");
}

export async function aRowBringsItsBoxIntoSightInASmallWindow(user) {
  await user.resize(700, 420);
  await user.open("haystack");
  await user.click("#rows .name", "needle");
  await seesLitNeedle(user, "500.0 ms", "1 of 2");
  await user.press("n");
  await seesLitNeedle(user, "1.0 ms", "2 of 2");
}

/** The times under a heading of `--function`, added up over the lines of each function. */
function timesUnder(heading, report) {
  const times = {};
  const section = report.match(new RegExp(`^ +${heading}\\n((?:.*%.*\\n)+)`, "m"))[1];
  for (const [, ms, name] of section.matchAll(/([\d.]+) ms +(\S+)/g)) {
    times[name] = (times[name] ?? 0) + Number(ms);
  }
  return times;
}

export async function showsCallersAndCalleesAsTheCommandDoes(user) {
  const listed = async (side) => {
    const entries = await user.cells(`#${side} li`);
    return Object.fromEntries(entries.map(([, time, name]) => [name, Number.parseFloat(time)]));
  };
  await user.open("calls");
  await user.click("#rows .name", "dispatch");
  const report = stackbeat("report", "calls.sbt", "--function", "dispatch");
  assert.deepEqual(await listed("callers"), { serve: 35, retry: 10, dispatch: 5 });
  assert.deepEqual(await listed("callers"), timesUnder("Callers", report));
  assert.deepEqual(await listed("callees"), timesUnder("Callees", report));
  await user.click("#callers button", "retry");
  assert.deepEqual(
    [await listed("callers"), await listed("callees")],
    [{ main: 10 }, { dispatch: 10 }],
  );
  await user.clickBox(0.1, 2, { button: "right" });
  await user.sees("#calls-name", "serve");
  await user.click("#close-calls");
  assert.equal(await user.isShown("#calls"), false);
}
