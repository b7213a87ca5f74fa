// `run.js BROWSER GROUP...` plays each scenario of those files in this folder, in one browser.
// The working folder holds the traces and their pages, which `browser/page.rs` makes.

import assert from "node:assert/strict";
import { withPage } from "../browser.js";
import { User } from "./user.js";

const [browserName, ...groups] = process.argv.slice(2);

async function play(scenario, page, { requests, errors }) {
  const user = new User(page, browserName);
  await user.resize(1280, 860);
  await scenario(user);
  assert.deepEqual(errors, []);
  // Firefox does not report requests for files, but the page's own list has those.
  const fetched = await page.evaluate(() => performance.getEntriesByType("resource").length);
  const others = requests.filter((url) => !/^data:,$|^file:.*\.html\?/.test(url));
  assert.deepEqual([others, fetched], [[], 0], "the page asks for nothing");
}

await withPage(browserName, async (page, log) => {
  for (const group of groups) {
    for (const [name, scenario] of Object.entries(await import(`./${group}.js`))) {
      try {
        await play(scenario, page, log);
        console.log(`${browserName}: ${group}.${name} passed`);
      } catch (error) {
        console.error(
          [`${browserName}: ${group}.${name} FAILED`, error.stack, ...log.errors].join("\n"),
        );
        process.exitCode = 1;
      }
      log.errors.length = log.requests.length = 0;
    }
  }
});
