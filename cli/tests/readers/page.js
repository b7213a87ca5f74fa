// Scenarios for the page: `page.js SCENARIO FILE`. The traces are made in `cli/page.rs`.

import assert from "node:assert/strict";
import { withPage } from "./browser.js";

const ROW_HEIGHT = 20;

/** A point on the flame graph: a fraction of its width, and a depth. */
async function spot(page, fraction, depth) {
  const { width } = await page.locator("#flame").boundingBox();
  return { position: { x: Math.floor(width * fraction), y: ROW_HEIGHT * depth + 3 } };
}

async function boxAt(page, fraction, depth) {
  await page.hover("#flame", await spot(page, fraction, depth));
  return (await page.isVisible("#tooltip")) ? page.textContent("#tooltip") : "";
}

async function pixelAt(page, fraction, depth) {
  const { position } = await spot(page, fraction, depth);
  const read = (canvas, { x, y }) => [...canvas.getContext("2d").getImageData(x, y, 1, 1).data];
  const [red, green, blue, alpha] = await page.$eval("#flame", read, position);
  return { red, green, blue, alpha };
}

function tableRows(page) {
  const texts = (rows) => rows.map((row) => [...row.cells].map((cell) => cell.textContent));
  return page.$$eval("#rows tr", texts);
}

async function drag(page, from, to) {
  const { x, y, width } = await page.locator("#lanes canvas").first().boundingBox();
  await page.mouse.move(x + width * from, y + 5);
  await page.mouse.down();
  await page.mouse.move(x + width * to, y + 5, { steps: 3 });
  await page.mouse.up();
}

async function pressAll(page, ...keys) {
  for (const key of keys) await page.keyboard.press(key);
}

const scenarios = {
  async zoom(page) {
    assert.match(await boxAt(page, 0.2, 1), /^work\n55.0 ms \(50.0%\)/);
    assert.match(await boxAt(page, 0.95, 1), /^\[unsampled\]\n10.0 ms/);
    await page.click("#flame", await spot(page, 0.7, 1));
    assert.match(await boxAt(page, 0.2, 2), /^walk\n25.0 ms/);
    assert.match(await boxAt(page, 0.95, 2), /^parse\n20.0 ms \(18.2%\), self 20.0 ms/);
    await page.click("#unzoom");
    assert.match(await boxAt(page, 0.2, 2), /^hash\n55.0 ms/);

    await page.click("#invert");
    assert.match(await boxAt(page, 0.2, 1), /^hash\n70.0 ms/);
    assert.match(await boxAt(page, 0.2, 2), /^work\n55.0 ms/);
    assert.match(await boxAt(page, 0.6, 4), /^main\n15.0 ms/);
  },

  async search(page) {
    await page.fill("#search", "WAL");
    assert.equal(await page.textContent("#matches"), "25.0 ms (22.7%) under 1 function");
    assert.equal((await pixelAt(page, 0.65, 2)).alpha, 255);
    assert.ok((await pixelAt(page, 0.3, 2)).alpha < 100, "what does not match fades");
    const walk = ["9.1%", "10.0 ms", "22.7%", "25.0 ms", "walk", "demo", "demo.c"];
    assert.deepEqual(await tableRows(page), [walk]);

    await page.fill("#search", "");
    const names = async () => (await tableRows(page)).map((row) => row[4]);
    assert.deepEqual((await names()).slice(0, 2), ["hash", "parse"]);
    await page.getByRole("button", { name: "Total", exact: true }).click();
    assert.deepEqual((await names()).slice(0, 3), ["hash", "work", "main"]);
    await page.getByRole("button", { name: "Function" }).click();
    assert.deepEqual(await names(), ["[unsampled]", "hash", "main", "parse", "walk", "work"]);
    await page.getByRole("button", { name: "Function" }).click();
    assert.equal((await names())[0], "work");
    await page.getByRole("button", { name: "hash" }).click();
    assert.equal(await page.textContent("#matches"), "70.0 ms (63.6%) under 1 function");
  },

  async range(page) {
    await drag(page, 0.25, 0.106);
    assert.equal(await page.textContent("#selection"), "Selected: 14.0 ms in 14 samples");
    assert.match(await boxAt(page, 0.2, 2), /^parse\n9.0 ms/);
    await page.fill("#to", "0.05");
    await page.fill("#from", "0.04");
    await page.keyboard.press("Enter");
    assert.deepEqual((await tableRows(page))[0].slice(0, 2), ["100.0%", "10.0 ms"]);
    await page.getByRole("button", { name: "worker" }).click();
    assert.equal(await page.textContent("#selection"), "Selected: 5.0 ms in 5 samples");
    await page.fill("#to", "0.041");
    await page.keyboard.press("Enter");
    assert.deepEqual(await tableRows(page), []);
    await page.click("#select-all");
    assert.match(await boxAt(page, 0.5, 0), /^all\n110.0 ms/);
  },

  async annotations(page) {
    const lane = page.locator(".markers canvas").first();
    const { width } = await lane.boundingBox();
    const at = (fraction, row) => ({ position: { x: width * fraction, y: 16 * row + 8 } });
    const markerAt = async (fraction, row) => {
      await lane.hover(at(fraction, row));
      return lane.getAttribute("title");
    };
    assert.equal(await markerAt(0.2, 0), "frame\n40.0 ms from 0.01 s");
    assert.equal(await markerAt(0.55, 1), "fetch\n20.0 ms from 0.04 s");
    assert.equal(await markerAt(0.8, 0), "");
    const alphaAt = (canvas, { x, y }) => canvas.getContext("2d").getImageData(x, y, 1, 1).data[3];
    assert.equal(await lane.evaluate(alphaAt, at(0.3, 0).position), 255);
    assert.equal(await page.locator(".markers").count(), 2);

    await page.selectOption("#label", "screen=cart");
    assert.equal(await page.textContent("#selection"), "Selected: 30.0 ms in 30 samples");
    await lane.click(at(0.55, 1));
    assert.equal(await page.textContent("#selection"), "Selected: 0 in 0 samples");
    await page.selectOption("#label", "");
    assert.equal(await page.textContent("#selection"), "Selected: 20.0 ms in 20 samples");
  },

  async keyboard(page) {
    await pressAll(page, "/", "h", "i", "Backspace", "Enter");
    assert.match(await page.textContent("#matches"), /^70.0 ms/);
    await pressAll(page, "Escape", "ArrowDown", "ArrowRight", "ArrowDown");
    assert.match(await page.textContent("#details"), /^walk · 25.0 ms/);
    await pressAll(page, "Enter");
    assert.match(await boxAt(page, 0.1, 1), /^main/);
    await pressAll(page, "Escape", "i", "ArrowDown");
    assert.match(await page.textContent("#details"), /^hash · 70.0 ms/);
  },

  async themes(page) {
    const isDark = async () => {
      const color = await page.$eval("body", (body) => getComputedStyle(body).backgroundColor);
      const pageIsDark = color.match(/\d+/)[0] < 128;
      assert.equal((await pixelAt(page, 0.5, 0)).green < 128, pageIsDark);
      return pageIsDark;
    };
    assert.equal(await isDark(), false);
    const canvas = await page.$("#flame");
    const light = await canvas.evaluate((it) => it.toDataURL());
    await page.emulateMedia({ colorScheme: "dark" });
    // The styles change at once, but the page may hear of it only some frames later.
    await page.waitForFunction(([it, old]) => it.toDataURL() !== old, [canvas, light]);
    assert.equal(await isDark(), true);
    await page.click("#theme");
    assert.equal(await isDark(), false);
  },

  async losses(page) {
    assert.ok(await page.isVisible("#warnings"));
    assert.match(await page.innerText("#warnings"), /7 stacks dropped because no slot was free/);
    assert.match(await page.innerText("#warnings"), /did not reach the root/);
    assert.match(await page.innerText("#summary"), /counted by the kernel/);
    assert.match(await boxAt(page, 0.1, 1), /^\[truncated\]/);
  },

  async text(page) {
    const name = process.env.NAME;
    assert.equal(await page.textContent("#title"), name);
    assert.ok((await page.textContent("#lanes button")).startsWith(name));
    assert.ok((await page.textContent("#warnings")).includes(name));
    assert.ok((await boxAt(page, 0.5, 1)).startsWith(name));
    assert.equal((await tableRows(page))[0][4], name);
    assert.equal(await page.locator("#label option").last().textContent(), `${name}=${name}`);
    await page.hover(".markers canvas");
    assert.ok((await page.getAttribute(".markers canvas", "title")).startsWith(name));
    await page.click("#rows button");
    assert.match(await page.textContent("#matches"), /100.0%/);
    assert.equal(await page.locator("img, body script").count(), 2);
  },

  async empty(page) {
    assert.match(await boxAt(page, 0.5, 0), /^all\n0/);
    await page.click("#invert");
    assert.deepEqual(await tableRows(page), []);
  },

  async deep(page) {
    await page.$eval("#flame-scroller", (scroller) => scroller.scrollTo(0, scroller.scrollHeight));
    const { height } = await page.locator("#flame").boundingBox();
    await page.hover("#flame", { position: { x: 50, y: height - 10 } });
    assert.match(await page.textContent("#tooltip"), /^bottom/);
  },

  async comparison(page) {
    assert.deepEqual((await tableRows(page))[0].slice(0, 4), [
      "slower",
      "4.000 s",
      "4.800 s",
      "+800.0 ms",
    ]);
    assert.match(await boxAt(page, 0.55, 2), /^parse\n4.000 s → 4.800 s \(\+800.0 ms, slower\)/);
    const [slower, same] = [await pixelAt(page, 0.55, 2), await pixelAt(page, 0.3, 2)];
    assert.ok(slower.red > slower.blue + 50 && Math.abs(same.red - same.blue) < 20);
    await page.click("#widths");
    assert.match(await boxAt(page, 0.995, 2), /^dropped\n200.0 ms → 0 \(−200.0 ms, faster\)/);
  },

  // Prints how long each step kept the page busy, for the benchmark. The test checks the results.
  async large(page) {
    const loaded = () => performance.getEntriesByType("navigation")[0].domContentLoadedEventEnd;
    console.log(`load ${Math.round(await page.evaluate(loaded))} ms`);
    const timed = async (name, act) => {
      const start = performance.now();
      await act();
      await page.evaluate(() => new Promise(requestAnimationFrame));
      console.log(`${name} ${Math.round(performance.now() - start)} ms`);
    };
    const target = await spot(page, 0.05, 2);
    await timed("zoom", () => page.click("#flame", target));
    assert.match(await page.textContent("#details"), /^b\d · 10.000 s \(10.0%\)/);
    await timed("invert", () => page.click("#invert"));
    assert.match(await boxAt(page, 0.5, 0), /^all\n100.000 s/);
    await timed("search", () => page.fill("#search", "leaf_123"));
    assert.equal(await page.textContent("#matches"), "555.0 ms (0.6%) under 111 functions");
    await page.fill("#search", "");
    await timed("sort", () => page.getByRole("button", { name: "Function", exact: true }).click());
    await timed("range", () => drag(page, 0.25, 0.75));
    assert.match(await page.textContent("#selection"), /^Selected: (49|50)\.\d+ s/);
    assert.ok((await page.locator("*").count()) < 2000, "elements do not grow with the profile");
  },
};

const [names, file] = process.argv.slice(2);
await withPage(file, async (page, requests) => {
  for (const [index, name] of names.split(",").entries()) {
    if (index > 0) await page.reload();
    await scenarios[name](page);
  }
  assert.deepEqual([...new Set(requests)], [page.url()], "the page asks for nothing");
});
