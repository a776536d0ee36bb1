"""The chart of a table that speed.py wrote: python -m tests.benchmarks.chart TABLE.tsv CARD"""

import csv
import sys
from pathlib import Path
from statistics import geometric_mean

# Each series is the best of the columns that begin with its prefix.
SERIES = (
    ("fusec", "fusec", "o", "#0b63ce"),
    ("torch.compile (best mode)", "compile", "D", "#e07b00"),
    ("jax.jit", "jax", "^", "#1a9268"),
    ("PyTorch eager", "eager", "x", "#7a7a7a"),
)


def shares(rows, prefix):
    """Percent of the limit in each row; None where no column has a time."""
    found = []
    for row in rows:
        times = [float(us) for name, us in row.items() if name.startswith(prefix)]
        best = min(times, default=float("inf"))
        found.append(100 * float(row["floor_us"]) / best if best < float("inf") else None)
    return found


def draw(table, card):
    """Write the SVG beside the table."""
    from matplotlib import rcParams
    from matplotlib.figure import Figure

    rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "fusec", "font.size": 9})
    with table.open() as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    names = list(dict.fromkeys(row["case"].split(":")[0] for row in rows))
    figure = Figure(figsize=(9.5, 1.5 + 0.27 * len(names)), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    for panel, kind in zip(panels, ("typical", "awkward"), strict=True):
        own = [row for row in rows if row["case"].endswith(kind)]
        places = [names.index(row["case"].split(":")[0]) for row in own]
        for rank, (title, prefix, marker, colour) in enumerate(SERIES):
            if everywhere := [share for share in shares(rows, prefix) if share]:
                label = f"{title}: {geometric_mean(everywhere):.0f}%"
                style = {"marker": marker, "color": colour, "markersize": 5 if rank else 7}
                panel.plot(
                    shares(own, prefix), places, ls="", label=label, zorder=9 - rank, **style
                )
        panel.axvline(100, color="#444444", linewidth=0.8)
        panel.set(title=f"{kind} shapes", xlim=(0, 108), xlabel=f"% of the memory limit, {card}")
        panel.set_yticks(range(len(names)), names)
        panel.set_ylim(len(names) - 0.5, -0.5)
        panel.grid(axis="y", color="#e6e6e6")
        panel.tick_params(left=False)
        panel.spines[["top", "right", "left"]].set_visible(False)
    legend = {
        "loc": "outside upper center",
        "ncols": 4,
        "frameon": False,
        "title": "geometric means",
    }
    figure.legend(*panels[0].get_legend_handles_labels(), **legend)
    figure.savefig(table.with_suffix(".svg"), metadata={"Date": None, "Creator": None})
    return figure


if __name__ == "__main__":
    draw(Path(sys.argv[1]), sys.argv[2])
