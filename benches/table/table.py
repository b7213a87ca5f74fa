#!/usr/bin/env -S python3 -B
"""Prints Stackbeat's costs beside its peers'. Run `cargo build --release` first.

Each round runs every profiler once, and in another order, so that a machine that changes speed
affects them all. A figure is the median of the rounds, with the quartiles. A ratio is Stackbeat's
figure over the other's in the same round, so below 1 Stackbeat is the cheaper.

"stackbeat" is the library and "record" the command. "empty" is the limit: a handler that does
nothing, on the same timers. "gperftools-fp" follows frame pointers, in a program that has them.
"""

import argparse
import math
import operator
import statistics
import sys
import tempfile
from pathlib import Path

from profilers import PROFILERS, UNPROFILED, NoFigure, Profiler
from rows import EXPERIMENTS, Experiment, Figures, Row

OURS = ("stackbeat", "record")
QUICK_BUDGET_SECONDS = 26
WIDTHS = (35, 13, 32, 24, 28)

# A profiler's figures in each round, or why it has none.
Outcome = list[Figures] | str


def print_line(*cells: str) -> None:
    print(
        "|",
        " | ".join(cell.ljust(width) for cell, width in zip(cells, WIDTHS, strict=True)),
        "|",
        flush=True,
    )


def number(value: float) -> str:
    return (
        f"{value:,.0f}"
        if abs(value) >= 100
        else f"{value:.1f}"
        if abs(value) >= 10
        else f"{value:.2f}"
    )


def spread(values: list[float], unit: str) -> str:
    text = f"{number(statistics.median(values))} {unit}"
    if len(values) == 1:
        return text
    ordered, quarter = sorted(values), len(values) // 4
    return f"{text} ({number(ordered[quarter])} to {number(ordered[-1 - quarter])})"


def verdict(target: str, holds: bool | None) -> str:
    return f"{target}: {'unknown' if holds is None else 'holds' if holds else 'MISSED'}"


def values_in(row: Row, name: str, outcomes: dict[str, Outcome]) -> list[float] | str:
    outcome, unprofiled = outcomes[name], outcomes[UNPROFILED.name] if row.is_added else None
    if isinstance(outcome, str):
        return outcome
    if isinstance(unprofiled, str):
        return f"unprofiled: {unprofiled}"
    return [
        run[row.figure] - (unprofiled[turn][row.figure] if unprofiled else 0)
        for turn, run in enumerate(outcome)
    ]


def print_row(row: Row, outcomes: dict[str, Outcome]) -> None:
    ours = values_in(row, "stackbeat", outcomes)
    for name in (name for name in PROFILERS if name in outcomes and name in row.profilers):
        values = values_in(row, name, outcomes)
        ratios, target = [], ""
        # Noise can make a small added cost nothing or less, which is no win for either.
        if name not in OURS and not isinstance(ours, str) and not isinstance(values, str):
            pairs = zip(ours, values, strict=True)
            ratios = [our / their if our > 0 and their > 0 else math.inf for our, their in pairs]
        has_ratio = bool(ratios) and math.isfinite(statistics.median(ratios))
        if name in OURS and row.under:
            words, meets = ("at most", operator.le) if row.may_equal else ("under", operator.lt)
            holds = None if isinstance(values, str) else meets(statistics.median(values), row.under)
            target = verdict(f"{words} {row.under}", holds)
        elif row.at_most and row.at_most[1] == name:
            holds = statistics.median(ratios) <= row.at_most[0] if has_ratio else None
            target = verdict(f"at most {row.at_most[0]} times", holds)
        figure = values if isinstance(values, str) else spread(values, row.unit)
        title = row.title if name == "stackbeat" else ""
        print_line(title, name, figure, spread(ratios, "times") if has_ratio else "", target)


def run(
    experiment: Experiment, ready: list[Profiler], rounds: int, seconds: float
) -> dict[str, Outcome]:
    outcomes: dict[str, Outcome] = {profiler.name: [] for profiler in ready}
    for turn in range(rounds):
        first = turn % len(ready)
        for profiler in ready[first:] + ready[:first]:
            outcome = outcomes[profiler.name]
            if isinstance(outcome, str):
                continue
            with tempfile.TemporaryDirectory() as folder:
                try:
                    outcome.append(experiment.measure(profiler, seconds, Path(folder)))
                except NoFigure as reason:
                    outcomes[profiler.name] = str(reason)
    return outcomes


def profilers_for(experiment: Experiment, options: argparse.Namespace) -> list[str]:
    names = [name for name in PROFILERS if any(name in row.profilers for row in experiment.rows)]
    if not options.quick:
        return names
    wanted = [
        "stackbeat",
        *options.also,
        *(row.at_most[1] for row in experiment.rows if row.at_most),
    ]
    return [name for name in names if name in wanted]


def install(names: set[str]) -> dict[str, Outcome]:
    """Returns those that are missing."""
    missing: dict[str, Outcome] = {}
    for name in sorted(names):
        try:
            PROFILERS[name].install()
        except NoFigure as reason:
            print(f"{name} is missing: {reason}", file=sys.stderr)
            missing[name] = "missing"
    return missing


def parse() -> tuple[list[Experiment], argparse.Namespace]:
    groups = {each.name: [each] for each in EXPERIMENTS}
    for each in EXPERIMENTS:
        if "-" in each.name:
            groups.setdefault(each.name.split("-")[0], []).append(each)
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "rows",
        nargs="*",
        metavar="ROW",
        help=f"by default all, or some of: {' '.join(sorted(groups))}",
    )
    parser.add_argument(
        "--quick", action="store_true", help="under 40 s a row, with only the peers of its target"
    )
    parser.add_argument(
        "--also", action="append", default=[], choices=PROFILERS, help="add a profiler to --quick"
    )
    parser.add_argument("--rounds", type=int, help="in place of each row's own number")
    options = parser.parse_args()
    if unknown := [name for name in options.rows if name not in groups]:
        parser.error(f"there is no row {unknown[0]!r}; choose from {' '.join(sorted(groups))}")
    if options.rounds is not None and options.rounds < 1:
        parser.error("--rounds must be at least 1")
    return [each for name in options.rows for each in groups[name]] or EXPERIMENTS, options


def main() -> int:
    experiments, options = parse()
    missing = install({name for each in experiments for name in profilers_for(each, options)})
    print_line(
        "Same work, same run", "Profiler", "Figure (quartiles)", "Stackbeat's ratio to it", "Target"
    )
    print_line(*("-" * width for width in WIDTHS))
    failed = False
    for experiment in experiments:
        names = profilers_for(experiment, options)
        ready = [PROFILERS[name] for name in names if name not in missing]
        ready += [UNPROFILED] * any(row.is_added for row in experiment.rows)
        rounds, seconds = experiment.rounds, experiment.seconds
        if options.quick:
            seconds = min(seconds, QUICK_BUDGET_SECONDS / len(ready))
            rounds = max(1, min(rounds, int(QUICK_BUDGET_SECONDS / len(ready) / (seconds + 0.2))))
        if experiment.rounds > 1:
            rounds = options.rounds or rounds
        outcomes = run(experiment, ready, rounds, seconds) | {
            name: missing[name] for name in names if name in missing
        }
        for row in experiment.rows:
            print_row(row, outcomes)
        if seconds < experiment.seconds:
            print_line(f"(over {seconds:.0f} s, not {experiment.seconds:.0f})", "", "", "", "")
        failed |= any(isinstance(outcomes.get(name), str) for name in OURS)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
