const rows = Array.from({ length: 4000 }, (_, i) => ({ [`k${i % 50}`]: i, text: `row ${i}` }));
let total = 0;
for (const end = Date.now() + 20000; Date.now() < end; ) {
  for (const row of JSON.parse(JSON.stringify(rows))) {
    for (const key in row) total += String(row[key]).split("").length;
  }
}
process.exitCode = total > 0 ? 0 : 1;
