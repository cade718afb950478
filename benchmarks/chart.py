"""Draw the chart of docs/performance/index.md from the first table of each performance page."""

import re
from pathlib import Path

from matplotlib.figure import Figure

DOCS = Path(__file__).parents[1] / "docs"
PAGES = ["measures", "logits", "distributions", "estimate", "tables", "drift", "coding"]

rows = []
for page in PAGES:
    text = (DOCS / "performance" / f"{page}.md").read_text("utf-8")
    table = re.search(r"^\| Work \| Time \| Times faster.*\n.*\n((?:\|.*\n)+)", text, re.MULTILINE)
    rows += [line.replace("`", "").split("|")[1:-1] for line in table[1].splitlines()]
figure = Figure((9, 0.2 * len(rows) + 0.8), layout="constrained")
ax = figure.subplots()
for index, (_, _, peers, *_) in enumerate(rows):
    ratios = [float(x.replace(",", "")) for x in re.findall(r"(\d[\d.,]*)x", peers)]
    ax.plot([min(ratios), max(ratios)], [index] * 2, "o-", color="#2166ac")
ax.axvline(1, color="black", linewidth=0.8)
ax.set_yticks(range(len(rows)), [row[0].strip() for row in rows], fontsize=8)
ax.set(xscale="log", xlabel="times faster than each peer", ylim=(len(rows) - 0.5, -0.5))
ax.set_xticks(ticks := [0.5, 1, 2, 5, 10, 20, 50, 100, 1000], [f"{x}x" for x in ticks])
ax.grid(color="#e5e5e5")
ax.minorticks_off()
figure.savefig(DOCS / "images" / "speed.svg", metadata={"Date": None})
