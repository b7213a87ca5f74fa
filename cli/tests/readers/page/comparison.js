// The page of `stackbeat diff`.

import assert from "node:assert/strict";
import { ROW_HEIGHT } from "./user.js";

export async function isColouredByChange(user) {
  await user.open("diff");
  const [first] = await user.rows();
  assert.deepEqual(first.slice(0, 5), ["slower", "4.000 s", "4.800 s", "+800.0 ms", "+20.0%"]);
  await user.seesBox(0.55, 2, /^parse\n4.000 s → 4.800 s \(\+800.0 ms, \+20.0%, slower\)/);
  const [slower, same] = [await user.colorOfBox(0.55, 2), await user.colorOfBox(0.3, 2)];
  assert.ok(slower.red > slower.blue + 50 && Math.abs(same.red - same.blue) < 20);
  await user.click("#rows .name", "dropped");
  await user.sees("#matches", /Switch the widths to see it$/);
  assert.equal((await user.colorOfBox(0.3, 2)).alpha, 255, "the graph fades with no box lit");
  await user.click("#close-calls");
  await user.click("#widths");
  await user.seesBox(0.995, 2, /^dropped\n200.0 ms → 0 \(−200.0 ms, gone, faster\)/);
}

export async function theTableAndTheColoursAgreeWithTheHeadline(user) {
  await user.open("slower");
  const [, count] = (await user.text("#summary")).match(/(\d+) functions slower, 0 faster/);
  const rows = await user.rows();
  const slower = rows.filter(([verdict]) => verdict === "slower");
  assert.equal(slower.length, Number(count));
  assert.deepEqual(slower, rows.slice(0, slower.length), "the findings come first");
  const handler = slower.find((row) => row.includes("handler"));
  const headings = await user.texts("th");
  const figures = ["Self change", "Total change", "Total %"].map(
    (it) => handler[headings.indexOf(it)],
  );
  assert.deepEqual(figures, ["0", "+4.000 s", "+200.0%"]);

  // `copy` is slower in all, but takes less time under `setup`.
  await user.seesBox(0.94, 2, /^setup/);
  await user.seesBox(0.94, 3, /^copy\n1.000 s → 200.0 ms \(−800.0 ms, −80.0%\)/);
  const countBlue = (canvas, rowHeight) => {
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    // The top of each row has no letters, whose edges can have any colour.
    const isBlue = (red, at) =>
      Math.floor(at / 4 / canvas.width) % rowHeight === 1 && data[at + 2] > red + 40;
    return data.filter((red, at) => at % 4 === 0 && data[at + 3] === 255 && isBlue(red, at)).length;
  };
  for (const button of ["#invert", "#widths", "#invert", "#widths"]) {
    assert.equal(
      await user.withFirst("#flame", countBlue, ROW_HEIGHT),
      0,
      "blue boxes under 0 faster",
    );
    await user.click(button);
  }
}

export async function theTableFollowsTheZoom(user) {
  await user.open("slower");
  await user.clickBox(0.99, 2);
  const copy = (await user.rows()).find((row) => row.includes("copy"));
  assert.deepEqual(copy.slice(1, 4), ["1.000 s", "200.0 ms", "−800.0 ms"]);
  await user.sees("#table-note", /verdicts of the whole run/);
  await user.click("#rows .name", "copy");
  assert.deepEqual(await user.cells("#callers li"), [["1.000 s", "→ 200.0 ms", "−80.0%", "setup"]]);
}
