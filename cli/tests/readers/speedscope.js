// Prints the self times that speedscope shows for a file, as lines of thread, function and ns.

import { readFileSync } from "node:fs";
import { withPage } from "./browser.js";

const NS = { ns: 1, µs: 1e3, ms: 1e6, s: 1e9 };
const file = process.argv[2];
const { profiles } = JSON.parse(readFileSync(file, "utf8"));

await withPage(
  `${process.env.TOOLS}/node_modules/speedscope/dist/release/index.html`,
  async (page) => {
    // Its table holds only the rows in sight.
    await page.setViewportSize({ width: 1000, height: 3000 });
    await page.setInputFiles("#file", file);
    await page.waitForFunction(() => document.title.endsWith(" - speedscope"));
    for (const [index, { name }] of profiles.entries()) {
      if (profiles.length > 1)
        await page
          .getByText(`(${index + 1}/${profiles.length})`)
          .first()
          .waitFor();
      await page.keyboard.press("3");
      await page.locator("tr:has(td):visible").first().waitFor();
      await page.evaluate(
        () => new Promise((done) => requestAnimationFrame(() => setTimeout(done))),
      );
      const rows = await page.$$eval("tr:has(td):visible", (all) =>
        all.map((row) => [...row.cells].map((cell) => cell.textContent)),
      );
      for (const [, self, func] of rows) {
        const [, figure, unit] = self.match(/^([\d.]+)(\D+) /);
        console.log([name, func, Math.round(figure * NS[unit])].join("\t"));
      }
      await page.keyboard.press("n");
    }
  },
);
