"""Each ratio to a peer as a bar, with its goal as a tick."""

from matplotlib import rc_context
from matplotlib.figure import Figure

MET_COLOR, MISSED_COLOR = "#0f766e", "#c2410c"


def draw_ratios(goals, path):
    figure = Figure(figsize=(8.5, 0.9 + 0.3 * len(goals)), layout="constrained")
    axes, names = figure.subplots(), [goal["work"] for goal in goals]
    ratios = [goal["ratio"] for goal in goals]
    colors = [MET_COLOR if goal["met"] else MISSED_COLOR for goal in goals]
    axes.barh(names, [ratio - 1 for ratio in ratios], left=1, height=0.6, color=colors)
    axes.scatter([goal["least"] for goal in goals], names, 200, "black", "|", label="goal")
    for row, goal in enumerate(goals):
        axes.text(max(goal["ratio"], goal["least"]) * 1.06, row, goal["found"], va="center")
    axes.set_xscale("log")
    axes.set_xticks(ticks := [1, 2, 5, 10, 20, 50, 100], [f"{tick}x" for tick in ticks])
    axes.set(xlim=(1, max(ratios) * 1.6), xlabel="The peer's cost over Vaivén's, in one run")
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="lower right", frameon=False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "vaiven"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})
