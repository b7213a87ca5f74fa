// 100,000 distinct stacks. It prints timings for the benchmark, and checks only the results.

import assert from "node:assert/strict";

/** It runs in the page, and keeps the longest time from an event to the end of the next frame. */
function watchBusyTime() {
  window.busyMs = 0;
  const onEvent = ({ timeStamp: start }) => {
    const stop = () => {
      window.busyMs = Math.max(window.busyMs, performance.now() - start);
    };
    requestAnimationFrame(() => setTimeout(stop));
  };
  for (const type of ["click", "input", "keydown", "pointerup", "popstate"]) {
    addEventListener(type, onEvent, { capture: true });
  }
}

export async function worksWithAHundredThousandStacks(user) {
  const report = (step, ms) => console.log(`${user.browserName}: ${step} ${Math.round(ms)} ms`);
  const timed = async (step, act) => {
    await user.settle();
    await user.page.evaluate("window.busyMs = 0");
    await act();
    await user.settle();
    report(step, await user.page.evaluate("window.busyMs"));
  };
  await user.open("large");
  const loaded = () => performance.getEntriesByType("navigation")[0].domContentLoadedEventEnd;
  report("load", await user.page.evaluate(loaded));
  await user.page.evaluate(watchBusyTime);

  await timed("zoom", () => user.clickBox(0.05, 2));
  await user.sees("#details", /^b\d · 10.000 s \(10.0%\)/);
  await timed("reset zoom", () => user.click("#unzoom"));
  await timed("broad search", () => user.paste("#search", "a"));
  await user.sees("#position", "1 of 1,000+");
  await timed("invert", () => user.click("#invert"));
  await user.seesBox(0.5, 0, /^all\n100.000 s/);
  await timed("search", () => user.paste("#search", "leaf_123"));
  await user.sees("#matches", "555.0 ms (0.6%) under 111 functions");
  await timed("next match", () => user.click("#next"));
  await user.sees("#position", "2 of 111");
  await timed("pattern", () => user.paste("#search", "*_1*3"));
  await timed("clear search", () => user.paste("#search", ""));
  await timed("sort", () => user.click("th button", "Function"));
  await timed("callers", () => user.click("#rows .name", "b0"));
  await user.sees("#callers", /10.000 smain$/);
  await timed("range", () => user.drag(".activity", 0.25, 0.75));
  await user.sees("#selection", /^Selected: (49|50)\.\d+ s/);
  await timed("thread", () => user.click(".lane button"));
  await timed("back", () => user.travel(-2));
  await timed("upright", () => user.click("#invert"));
  assert.ok(
    (await user.withAll("*", (all) => all.length)) < 2000,
    "elements do not grow with the profile",
  );
}
