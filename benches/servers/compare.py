"""Runs real programs under Stackbeat and perf at once, and compares their top ten functions.

Both sample user mode alone. Where perf has no name it gives an address, and readelf's list of unwind
entries then tells its function.
"""

import bisect
import functools
import re
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

SECONDS = "20"
RECORD = (
    "perf record --quiet --no-buildid-cache -e cpu-clock:u -F 5000 -o perf.data -- "
    "./stackbeat record --quiet --precise --rate 5000 -o trace.sbt --"
)
# Sampling error can swap two functions at the end of the list whose shares are this close.
TIE_POINTS = 0.3

Shares = dict[str, float]


def output(*command: str) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


@functools.cache
def libc_aliases() -> dict[str, str]:
    """For each name in libc's debug file, the shortest one at the same address."""
    libc = re.findall(r"/\S+/libc\.so\.6", output("ldd", "/bin/sh"))[0]
    first, rest = re.findall(r"Build ID: (..)(\w+)", output("readelf", "-n", libc))[0]
    symbols = output("nm", f"/usr/lib/debug/.build-id/{first}/{rest}.debug")
    found = sorted(re.findall(r"(\w+) [tTW] (\w+)", symbols), key=lambda it: -len(it[1]))
    shortest = dict(found)
    return {name: shortest[address] for address, name in found}


def comparable(name: str) -> str:
    """The tools choose different aliases, and word types, templates and parameters differently."""
    while (bare := re.sub(r"<[^<>]*>|\([^()]*\)( const)?| \[clone .*", "", name)) != name:
        name = bare
    return name.split()[-1] if "::" in name else libc_aliases().get(name, name)


def shares(weights: Counter[str]) -> Shares:
    return {name: 100 * weight / weights.total() for name, weight in weights.most_common()}


@functools.cache
def function_starts(path: str) -> list[int]:
    frames = subprocess.run(
        ["readelf", "-wf", path], check=False, capture_output=True, text=True
    ).stdout
    return sorted(int(start, 16) for start in re.findall(r"FDE .* pc=([0-9a-f]+)", frames))


def perfs_shares() -> Shares:
    weights: Counter[str] = Counter()
    # The recorder is no part of the workload.
    report = "perf report -i perf.data --stdio -v -n --no-inline --sort comm,dso,sym -t |"
    for row in output(*report.split()).splitlines():
        found = re.match(r"[^|]*\| *(\d+) *\|([^|]*)\|(\S+) *\|0x(\w+) .*?\[.\] (.*?) *$", row)
        if not found or found[2].strip() == "stackbeat" or "memfd:stackbeat" in found[3]:
            continue
        path, name = found[3], found[5]
        if name.startswith("0x") and (starts := function_starts(path)):
            # These files have their code at the address that equals its offset.
            start = starts[bisect.bisect_right(starts, int(name, 16)) - 1]
            name = f"{Path(path).name}+{start:#x}"
        weights[comparable(name)] += int(found[1])
    return shares(weights)


def our_shares() -> Shares:
    output("./stackbeat", "report", "trace.sbt", "--format", "pprof", "-o", "trace.pprof")
    top = "go tool pprof -top -noinlines -unit=ns -nodefraction=0 trace.pprof"
    table = output(*top.split())
    weights: Counter[str] = Counter()
    for weight, name in re.findall(r"^ *(\d+)ns .*% +(.*)$", table, re.MULTILINE):
        weights[comparable(name)] += int(weight)
    del weights["[unsampled]"]
    return shares(weights)


def compare(title: str, command: list[str], drive: Callable[[], None]) -> bool:
    with subprocess.Popen([*RECORD.split(), *command], stderr=subprocess.DEVNULL):
        drive()
    ours, theirs = our_shares(), perfs_shares()
    tops = [list(found)[:10] for found in (ours, theirs)]
    names = dict.fromkeys(tops[1] + tops[0])
    gaps = [abs(ours.get(name, 0) - theirs.get(name, 0)) for name in names]
    common = len(set(tops[0]) & set(tops[1]))
    print(f"{title}: {common} of the top ten are the same, and within {max(gaps):.1f} points")
    for name in names:
        print(f"  {ours.get(name, 0):5.1f}% {theirs.get(name, 0):5.1f}% by perf  {name}")
    return all(
        gap <= TIE_POINTS or (name in tops[0] and name in tops[1]) for name, gap in zip(names, gaps)
    )


def load_server(pid_file: str, *commands: list[str]) -> None:
    time.sleep(3)
    try:
        for command in commands:
            output(*command)
    finally:
        output("sh", "-c", "kill -INT $0", Path(pid_file).read_text().split()[0])


def main() -> bool:
    tools, here = max(Path("/usr/lib/postgresql").glob("*/bin")), str(Path.cwd())
    output(f"{tools}/initdb", "data")
    postgres = [f"{tools}/postgres", "-D", "data", "-k", here, "-c", "listen_addresses="]
    pgbench = [f"{tools}/pgbench", "-h", here, "postgres"]
    queries = [[*pgbench, "-i"], [*pgbench, "-S", "-c", "4", "-T", SECONDS]]
    nginx = ["/usr/sbin/nginx", "-p", here, "-e", "stderr", "-c", "nginx.conf"]
    wrk = ["wrk", "-t", "1", "-d", SECONDS, "http://127.0.0.1:18087/work.js"]
    results = [
        compare("PostgreSQL", postgres, lambda: load_server("data/postmaster.pid", *queries)),
        compare("nginx", nginx, lambda: load_server("nginx.pid", wrk)),
        compare("Node.js", ["./node", "--perf-basic-prof", "work.js"], lambda: None),
    ]
    return all(results)


sys.exit(not main())
