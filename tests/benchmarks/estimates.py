"""Estimate against measurement, for a table that survey.py wrote. Needs no GPU.

    python -m tests.benchmarks.estimates docs/survey.tsv          # draws docs/estimates.svg
    python -m tests.benchmarks.estimates docs/survey.tsv --fit    # also finds the model's constants

With --fit it compiles and estimates each case again, so the table must be of this source's
kernels. The fit sees only the set by_hand, whose schedules strain one resource each, and every
fifth automatic schedule.
"""

import argparse
import csv
import multiprocessing
from collections.abc import Sequence
from math import log
from pathlib import Path
from statistics import median
from typing import NamedTuple

from fusec.cost import LARGE_BYTES
from fusec.cost.model import FITTED, shared_estimate
from fusec.pipeline import compile_source
from fusec.report.cost import Costed
from fusec.target import CARDS
from tests.benchmarks.cases import SETS, all_cases

CLOSE = 0.25
HELD = "sector_cycles", "request_cycles"
COLOURS = "#0b63ce", "#e07b00", "#1a9268", "#7a7a7a", "#b0359a"


class Point(NamedTuple):
    row: dict
    us: float
    is_noted: bool
    kernels: Sequence = ()  # for each launch, the counts of its phases

    @property
    def ratio(self):
        return self.us / float(self.row["us"])


def estimated_again(row, case, target):
    source, options = case._replace(unbound=row["sizes"] == "unbound").job(target)
    costed = Costed.of(compile_source(source, options).program, options.hints)
    kernels = [each.phases or [[each.counts]] for each in costed.cost.kernels if each.counts.blocks]
    return Point(row, costed.cost.us, costed.note() is not None, kernels)


def fitting(points):
    automatic = [each for each in points if each.row["set"] in ("yardstick", "wide", "variations")]
    return [each for each in points if each.row["set"] == "by_hand"] + automatic[::5]


def fit(points, target):
    """Coordinate descent on the absolute log of the ratio, tethered weakly to today's values."""

    def loss(fitted):
        times = (
            sum(shared_estimate(k, target, fitted).us for k in each.kernels) for each in points
        )
        errors = (log(us / float(each.row["us"])) for us, each in zip(times, points, strict=True))
        drift = sum(log(new / old) ** 2 for new, old in zip(fitted, FITTED, strict=True))
        return sum((error**2 + 0.01) ** 0.5 for error in errors) + 0.1 * drift

    best = FITTED
    for step in [1.4] * 4 + [1.2] * 4 + [1.1] * 4 + [1.05] * 4:
        for name in (each for each in best._fields if each not in HELD):
            value = getattr(best, name)
            best = min((best._replace(**{name: value * s}) for s in (1, step, 1 / step)), key=loss)
    return best


def summarise(points):
    groups = {"all": points, "fitted on": fitting(points)}
    groups["not fitted on"] = [each for each in points if each not in groups["fitted on"]]
    groups |= {name: [each for each in points if each.row["set"] == name] for name in SETS}
    for title, some in filter(lambda group: group[1], groups.items()):
        errors = [abs(each.ratio - 1) for each in some]
        close = sum(error <= CLOSE for error in errors)
        print(f"{title}: {close} of {len(some)} within {CLOSE:.0%}, median {median(errors):.1%}")
    large = [each for each in points if int(each.row["bytes"]) > LARGE_BYTES]
    slow = [each for each in large if float(each.row["share"]) < 0.4]
    fast = [each for each in large if float(each.row["share"]) > 0.7]
    for title, some in (("under 40%", slow), ("over 70%", fast)):
        print(f"{title} of the limit: {sum(each.is_noted for each in some)} of {len(some)} noted")
    for each in points:
        misnoted = each in (fast if each.is_noted else slow)
        if misnoted or abs(each.ratio - 1) > CLOSE:
            words = *map(each.row.get, ("fusion", "shape", "sizes")), "wrongly noted" * misnoted
            print(f"  {each.ratio:.2f}", *words)


def draw(points, path, card):
    from matplotlib import rcParams
    from matplotlib.figure import Figure

    rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "fusec", "font.size": 9})
    figure = Figure(figsize=(6, 5.5), layout="constrained")
    panel = figure.subplots()
    times = [float(each.row["us"]) for each in points]
    ends = [min(times) / 2, max(times) * 2]
    band = [[end * (1 + side) for end in ends] for side in (-CLOSE, CLOSE)]
    panel.fill_between(ends, *band, color="#e6e6e6", label=f"within {CLOSE:.0%}")
    for name, colour in zip(SETS, COLOURS, strict=True):
        pairs = [(float(each.row["us"]), each.us) for each in points if each.row["set"] == name]
        if pairs:
            panel.plot(*zip(*pairs, strict=True), ".", color=colour, label=name.replace("_", " "))
    panel.set(xscale="log", yscale="log", xlim=ends, ylim=ends)
    panel.set(xlabel=f"measured on an {card.upper()}, µs", ylabel="estimated, µs")
    panel.legend(frameon=False)
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("table", type=Path)
    parser.add_argument("--card", choices=CARDS, default="h100", help="that it was measured on")
    parser.add_argument("--fit", action="store_true")
    args = parser.parse_args()
    cases, target = {(c.group, c.name, c.shape): c for c in all_cases()}, CARDS[args.card]
    with args.table.open() as file:
        rows = [row for row in csv.DictReader(file, delimiter="\t") if row["us"]]
    if args.fit:
        jobs = [(row, cases[row["set"], row["fusion"], row["shape"]], target) for row in rows]
        with multiprocessing.get_context("fork").Pool() as pool:
            points = pool.starmap(estimated_again, jobs)
    else:
        points = [Point(row, float(row["estimate_us"]), row["noted"] == "1") for row in rows]
    summarise(points)
    draw(points, args.table.with_name("estimates.svg"), args.card)
    if args.fit:
        for name, value in fit(fitting(points), target)._asdict().items():
            print(f"{name} = {value:.2g}")


if __name__ == "__main__":
    main()
