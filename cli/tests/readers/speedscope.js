// Prints the self times that speedscope shows for a file, as lines of thread, function and ns.

import { readFileSync } from "node:fs";
import { pathToFileURL } from "node:url";
import { withPage } from "./browser.js";

const NS = { ns: 1, µs: 1e3, ms: 1e6, s: 1e9 };
const APP = `${process.env.TOOLS}/node_modules/speedscope/dist/release/index.html`;
const file = process.argv[2];
const { profiles } = JSON.parse(readFileSync(file, "utf8"));

/** It runs in the page, and gives `false` while no row is in sight. */
function visibleRows() {
  const rows = [...document.querySelectorAll("tr:has(td)")].filter((row) => row.checkVisibility());
  return rows.length > 0 && rows.map((row) => [...row.cells].map((cell) => cell.textContent));
}

async function printSelfTimes(page) {
  // Its table holds only the rows in sight.
  await page.setViewport({ width: 1000, height: 3000 });
  await page.goto(pathToFileURL(APP).href);
  await (await page.waitForSelector("#file")).uploadFile(file);
  await page.waitForFunction(() => document.title.endsWith(" - speedscope"));
  for (const [index, { name }] of profiles.entries()) {
    const position = profiles.length > 1 ? `(${index + 1}/${profiles.length})` : "";
    await page.waitForFunction((text) => document.body.textContent.includes(text), {}, position);
    await page.keyboard.press("3");
    await page.waitForFunction(visibleRows);
    await page.evaluate(() => new Promise((done) => requestAnimationFrame(() => setTimeout(done))));
    for (const [, self, func] of await page.evaluate(visibleRows)) {
      const [, figure, unit] = self.match(/^([\d.]+)(\D+) /);
      console.log([name, func, Math.round(figure * NS[unit])].join("\t"));
    }
    await page.keyboard.press("n");
  }
}

await withPage("chromium", printSelfTimes);
