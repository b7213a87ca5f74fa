"""What the table measures, and the targets."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from profilers import BUILT, HERE, ROOT, NoFigure, Profiler, output

Figures = dict[str, float]

EMBEDDED = ("stackbeat", "gperftools-fp", "gperftools", "pprof-rs")
WITH_HANDLER = (*EMBEDDED, "record", "empty")
WITH_FILE = ("stackbeat", "record", "gperftools", "perf")
ALL = (*WITH_HANDLER, "perf")
# More than the kernel's tick, so that every tick gives a signal.
EVERY_TICK_HZ = 1000
# `record` cuts a stack that is deeper.
RECORD_DEPTH = 512


@dataclass(frozen=True)
class Row:
    title: str
    figure: str
    unit: str
    under: float | None = None
    """The target for Stackbeat's own figure."""
    may_equal: bool = False
    at_most: tuple[float, str] | None = None
    """The target for its ratio to another profiler's."""
    is_added: bool = False
    """The figure of an unprofiled run in the same round is subtracted."""
    profilers: tuple[str, ...] = ALL


@dataclass(frozen=True)
class Experiment:
    """One kind of run, which may fill several rows."""

    name: str
    measure: Callable[[Profiler, float, Path], Figures]
    seconds: float
    rows: list[Row]
    rounds: int = 9


def built(name: str) -> Path:
    output(["make", "-C", HERE, BUILT / name])
    return BUILT / name


def in_host(
    measure: str, frames: int = 32, threads: int = 1, hz: int = 100, program: str = "host"
) -> Callable[[Profiler, float, Path], Figures]:
    def run(profiler: Profiler, seconds: float, folder: Path) -> Figures:
        host = built(program + "_fp" * profiler.needs_frame_pointers)
        printed = profiler.run([host, measure, str(seconds), str(frames), str(threads)], hz, folder)
        figures = {name: float(value) for name, value in map(str.split, printed.splitlines())}
        samples = profiler.whole_samples(folder / "profile", frames)
        if samples is not None and samples < figures.get("timed", 0):
            raise NoFigure(f"it kept {samples} of {figures['timed']:.0f} samples")
        return figures

    return run


def trace_size(profiler: Profiler, seconds: float, folder: Path) -> Figures:
    script = [
        HERE / "repeat.py",
        built("libprofilers.so"),
        ROOT / "tests/workloads/busy.py",
        str(seconds),
    ]
    profiler.run(["/usr/bin/python3", *script], 100, folder)
    # The interpreter's own loop is this deep, below any Python code.
    samples = profiler.whole_samples(folder / "profile", frames=8)
    return {"bytes": (folder / "profile").stat().st_size / (samples or 1)}


def library_size(profiler: Profiler, _seconds: float, folder: Path) -> Figures:
    output(["strip", "-o", folder / "stripped", str(profiler.library)])
    return {"kib": (folder / "stripped").stat().st_size / 1024}


def handler(kind: str, frames: int, target: float | None, hz: int = EVERY_TICK_HZ) -> Experiment:
    timers = (
        "in a warm loop"
        if kind == "warm"
        else "on every tick"
        if hz == EVERY_TICK_HZ
        else f"at {hz} Hz"
    )
    at_most = (target, "gperftools-fp") if target else None
    row = Row(
        f"Handler {timers}, {frames} frames",
        "handler_us",
        "µs",
        at_most=at_most,
        profilers=WITH_HANDLER if frames < RECORD_DEPTH else (*EMBEDDED, "empty"),
    )
    name = f"{kind}-{frames}" if hz == EVERY_TICK_HZ else f"{kind}-{hz}hz"
    return Experiment(name, in_host(kind, frames, hz=hz), 0.5, [row])


def start_and_stop(where: str, under: float | None) -> list[Row]:
    return [
        Row(f"{verb}{where}", f"{verb.lower()}_ms", "ms", under=under, profilers=EMBEDDED)
        for verb in ("Start", "Stop")
    ]


def with_threads(count: int) -> Experiment:
    where = f", {count:,} threads"
    rows = [
        Row(f"Added CPU time{where}", "cpu_percent", "%", is_added=True, profilers=WITH_HANDLER),
        Row(f"Added memory{where}", "resident_mib", "MiB", is_added=True, profilers=WITH_HANDLER),
        *start_and_stop(where, None),
    ]
    return Experiment(f"threads-{count}", in_host("cpu", threads=count), 0.8, rows)


EXPERIMENTS = [
    handler("handler", 32, 1.0),
    handler("handler", 128, 1.0),
    handler("handler", 512, None),
    handler("handler", 32, None, hz=100),
    handler("warm", 32, 1.25),
    handler("warm", 128, 1.25),
    handler("warm", 512, None),
    Experiment(
        "cpu",
        in_host("cpu"),
        0.5,
        [
            Row(
                "Added CPU time at 100 Hz",
                "cpu_percent",
                "%",
                under=0.6,
                at_most=(1.3, "empty"),
                is_added=True,
            )
        ],
        # A virtual machine's own gaps vary by more than a profiler costs.
        rounds=61,
    ),
    Experiment("start-small", in_host("cpu"), 0.25, start_and_stop("", 2)),
    Experiment(
        "start-large",
        in_host("cpu", program="host_large"),
        0.25,
        start_and_stop(" in a 100 MB binary", 2),
    ),
    Experiment(
        "memory",
        in_host("cpu"),
        2.5,
        [
            Row(
                "Added resident memory",
                "resident_mib",
                "MiB",
                under=3,
                is_added=True,
                profilers=WITH_HANDLER,
            )
        ],
        rounds=3,
    ),
    Experiment(
        "idle",
        in_host("idle"),
        3,
        [Row("Wake-ups when idle", "wakeups_per_s", "a second", under=2, may_equal=True)],
        rounds=3,
    ),
    Experiment(
        "trace",
        trace_size,
        60,
        [Row("Trace of busy.py, per sample", "bytes", "bytes", under=24, profilers=WITH_FILE)],
        rounds=1,
    ),
    Experiment(
        "size",
        library_size,
        0,
        [Row("Library, stripped", "kib", "KiB", 700, profilers=EMBEDDED)],
        rounds=1,
    ),
    with_threads(10),
    with_threads(100),
    with_threads(1000),
]
