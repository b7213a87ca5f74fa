// The view in the address: reloading, sharing, Back, and fragments that do not fit.

import assert from "node:assert/strict";

/** All that the page shows of the view. */
async function look(user) {
  return {
    fields: await user.withAll("input", (fields) => fields.map((field) => field.value)),
    pressed: await user.texts('[aria-pressed="true"]:not([hidden])'),
    notes: await user.texts("#selection, #matches, #position, #table-note, #calls:not([hidden])"),
    rows: await user.rows(),
    boxes: await user.labelsInGraph(),
  };
}

/** Returns the look before the first step and after each. */
async function makeChoices(user) {
  const looks = [await look(user)];
  for (const step of [
    () => user.drag(".activity", 0.1, 0.8),
    () => user.click(".lane button", "main"),
    () => user.clickBox(0.2, 2),
    () => user.click("#invert"),
    () => user.clickBox(0.2, 1),
    () => user.press("/", "w", "a", "l"),
    () => user.click("#rows .name", "walk"),
  ]) {
    await step();
    looks.push(await look(user));
    assert.notDeepEqual(looks.at(-1), looks.at(-2));
  }
  return looks;
}

export async function reloadingOrCopyingTheAddressKeepsTheView(user) {
  await user.open("typical");
  const chosen = (await makeChoices(user)).at(-1);
  await user.reload();
  assert.deepEqual(await look(user), chosen);
  await user.open("typical", await user.fragment());
  assert.deepEqual(await look(user), chosen);
}

export async function backUndoesAStepAndForwardMakesItAgain(user) {
  await user.open("typical");
  const looks = await makeChoices(user);
  for (const expected of looks.toReversed().slice(1)) {
    await user.travel(-1);
    assert.deepEqual(await look(user), expected);
  }
  for (const expected of looks.slice(1)) {
    await user.travel(1);
    assert.deepEqual(await look(user), expected);
  }
  await user.open("annotated");
  await user.leaveBy("history.back()");
  assert.deepEqual(await look(user), looks.at(-1));
}

export async function aDamagedOrOutdatedFragmentOpensTheWholeProfile(user) {
  await user.open("annotated");
  await user.click("#invert");
  const outdated = await user.fragment();
  await user.open("typical", outdated);
  await user.sees("#address-problem", /whole profile/);
  const refused = await look(user);
  await user.click("#invert");
  const valid = await user.fragment();
  await user.open("typical");
  const whole = await look(user);
  assert.deepEqual(refused, whole);
  assert.equal(await user.isShown("#address-problem"), false);

  const edit = (fragment) =>
    new Promise((done) => {
      addEventListener("hashchange", () => done(), { once: true });
      location.hash = fragment;
    });
  const pairs = `zoom=9999 zoom=-1 zoom=1.5 threads=0.7 func=x invertedZoom=1..2 clock=1 label=a%3Db
    states=asleep from=0.5&to=0.1 to=NaN search=%E0%A4 __proto__=1 colour=red inverted`;
  const damaged = pairs.split(/\s+/).map((pair) => valid.replace("&id", `&${pair}&id`));
  for (const fragment of [valid.slice(0, -2), "#%", "#inverted=1", ...damaged]) {
    await user.page.evaluate(edit, fragment);
    assert.deepEqual(await look(user), whole, fragment);
    assert.ok(await user.isShown("#address-problem"), fragment);
  }
  await user.page.evaluate(edit, valid);
  await user.seesBox(0.2, 1, /^hash\n70.0 ms/);
}

export async function textFromTheFragmentStaysText(user) {
  await user.open("awkward");
  await user.paste("#search", process.env.NAME);
  await user.open("awkward", await user.fragment());
  assert.equal(await user.value("#search"), process.env.NAME);
  await user.sees("#matches", /^3.0 ms/);
  assert.equal((await user.texts("img, body script")).length, 2);
}
