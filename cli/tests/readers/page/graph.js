// The flame graph: zoom, inversion, magnifying, labels, keys and themes.

import assert from "node:assert/strict";

export async function zoomsAndInverts(user) {
  await user.open("typical");
  await user.seesBox(0.2, 1, /^work\n55.0 ms \(50.0%\)/);
  await user.seesBox(0.95, 1, /^\[unsampled\]\n10.0 ms/);
  await user.clickBox(0.7, 1);
  await user.seesBox(0.2, 2, /^walk\n25.0 ms/);
  await user.seesBox(0.95, 2, /^parse\n20.0 ms \(18.2%\), self 20.0 ms/);
  await user.click("#unzoom");
  await user.seesBox(0.2, 2, /^hash\n55.0 ms/);

  await user.click("#invert");
  await user.seesBox(0.2, 1, /^hash\n70.0 ms/);
  await user.seesBox(0.2, 2, /^work\n55.0 ms/);
  await user.seesBox(0.6, 4, /^main\n15.0 ms/);
}

export async function theTableAndTheMatchesFollowTheZoom(user) {
  await user.open("typical");
  await user.clickBox(0.6, 2);
  assert.deepEqual(
    (await user.rows()).map((row) => row.slice(0, 5)),
    [
      ["60.0%", "15.0 ms", "60.0%", "15.0 ms", "hash"],
      ["40.0%", "10.0 ms", "100.0%", "25.0 ms", "walk"],
      ["0.0%", "0", "100.0%", "25.0 ms", "main"],
    ],
  );
  await user.paste("#search", "hash");
  await user.sees("#matches", "15.0 ms (60.0%) under 1 function in the zoom");
  await user.click("#unzoom");
  await user.sees("#matches", "70.0 ms (63.6%) under 1 function");
}

export async function invertingTwiceKeepsTheZoom(user) {
  await user.open("typical");
  await user.clickBox(0.6, 2);
  await user.click("#invert");
  await user.seesBox(0.5, 0, /^all under walk\n25.0 ms/);
  await user.seesBox(0.2, 1, /^hash\n15.0 ms/);
  await user.click("#invert");
  await user.seesBox(0.02, 2, /^walk\n25.0 ms/);
  await user.seesBox(0.98, 2, /^walk\n25.0 ms/);

  await user.click("#unzoom");
  await user.click("#invert");
  await user.clickBox(0.2, 1);
  assert.deepEqual(await user.names(), ["hash", "work", "main", "walk"]);
  await user.click("#invert");
  await user.seesBox(0.5, 0, /^all that ends in hash\n70.0 ms/);
  await user.click("#invert");
  await user.seesBox(0.98, 1, /^hash\n70.0 ms/);
}

export async function magnifyingLeavesTheTableAlone(user) {
  await user.open("typical");
  const rows = await user.rows();
  await user.press("ArrowDown", "+", "+");
  await user.sees("#unmagnify", /^Magnified 4.0×/);
  await user.seesBox(0.98, 1, /^work/);
  await user.drag("#flame", 0.9, 0.1);
  await user.seesBox(0.98, 1, /^main/);
  assert.deepEqual(await user.rows(), rows);
  await user.press("Escape");
  await user.seesBox(0.98, 1, /^\[unsampled\]/);
}

export async function narrowBoxesAndTablesShowClassAndMethod(user) {
  await user.open("names");
  const labels = await user.labelsInGraph();
  for (const label of ["com.sun.tools.javac.Main.compile", "Attr.visitApply", "Index::rank"]) {
    assert.ok(labels.includes(label), `no ${label} among ${labels}`);
  }
  await user.resize(420, 800);
  const narrowLabels = await user.labelsInGraph();
  assert.ok(
    narrowLabels.some((label) => label.startsWith("vis")),
    `no method among ${narrowLabels}`,
  );
  const uncut = (names) =>
    names.flatMap((name) => {
      const [scope, rest] = name.children;
      const fits = rest?.getBoundingClientRect().right <= name.getBoundingClientRect().right + 1;
      const isWhole = fits && rest.scrollWidth <= rest.clientWidth;
      return isWhole && scope.scrollWidth > scope.clientWidth ? rest.textContent : [];
    });
  const shown = await user.withAll("#rows .name", uncut);
  assert.ok(shown.includes("Attr.visitApply"), `only ${shown} keep their ends`);
  assert.ok(await user.page.evaluate(() => document.documentElement.scrollWidth <= innerWidth));
}

export async function theGraphCanBeGivenMoreRoom(user) {
  const height = () => user.withFirst("#graph", (graph) => graph.offsetHeight);
  await user.open("typical");
  const first = await height();
  await user.click("#fold");
  const folded = await height();
  const [x, y] = await user.pointIn("#splitter", 0.5, 4);
  await user.page.mouse.move(x, y);
  await user.page.mouse.down();
  await user.page.mouse.move(x, y + 50);
  await user.page.mouse.up();
  const dragged = await height();
  assert.ok(first < folded && folded + 30 < dragged, `${first}, ${folded} and ${dragged} pixels`);
}

export async function worksByKeyboard(user) {
  await user.open("typical");
  await user.press("/", "h", "i", "Backspace", "Enter");
  await user.sees("#matches", /^70.0 ms/);
  await user.press("ArrowDown", "Escape", "ArrowUp", "ArrowUp", "ArrowUp", "ArrowUp");
  await user.press("ArrowDown", "ArrowRight", "ArrowDown");
  await user.sees("#details", /^walk · 25.0 ms/);
  await user.press("Enter");
  await user.seesBox(0.1, 1, /^main/);
  await user.press("Escape", "i", "ArrowDown");
  await user.sees("#details", /^hash · 70.0 ms/);
  await user.press("c");
  await user.sees("#calls-name", "hash");

  await user.page.focus('#rows [tabindex="0"]');
  await user.press("ArrowDown");
  await user.sees("#calls-name", "parse");
  await user.press("Enter");
  assert.equal(await user.isShown("#calls"), false);
  await user.press("?");
  await user.sees("#help", /Invert the graph/);
}

export async function isLightOrDark(user) {
  const isDark = async () => {
    const color = await user.withFirst("body", (body) => getComputedStyle(body).backgroundColor);
    const pageIsDark = color.match(/\d+/)[0] < 128;
    assert.equal((await user.colorOfBox(0.5, 0)).green < 128, pageIsDark);
    return pageIsDark;
  };
  await user.open("typical");
  assert.equal(await isDark(), false);
  // Only Chromium lets a test change the system's setting.
  if (user.browserName === "chromium") {
    const canvas = await user.page.$("#flame");
    const light = await canvas.evaluate((it) => it.toDataURL());
    await user.page.emulateMediaFeatures([{ name: "prefers-color-scheme", value: "dark" }]);
    // The styles change at once, but the page may hear of it only some frames later.
    await user.page.waitForFunction((it, old) => it.toDataURL() !== old, {}, canvas, light);
    assert.equal(await isDark(), true);
  }
  const wasDark = await isDark();
  await user.click("#theme");
  assert.equal(await isDark(), !wasDark);
  if (user.browserName === "chromium") await user.page.emulateMediaFeatures([]);
}
