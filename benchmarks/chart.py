"""Draws the table of speeds in docs/performance.md as that page's chart. Run it after changing the table."""

from pathlib import Path

from matplotlib.figure import Figure

DOCS = Path(__file__).resolve().parents[1] / "docs"
FASTER, SLOWER, INK = "#0072b2", "#d55e00", "#444b54"


def rows():
    """Each case with its peer, and its ratio."""
    table = (DOCS / "performance.md").read_text().split("| Case | Peer |")[1].split("\n\n")[0]
    for line in table.splitlines()[2:]:
        case, peer, _, ratio, *_ = (cell.strip(" *") for cell in line.replace("`", "").strip("|").split("|"))
        yield f"{case} ({peer})", float(ratio.replace(",", ""))


def main():
    labels, ratios = zip(*sorted(rows(), key=lambda row: row[1]), strict=True)
    figure = Figure((9.5, 0.9 + 0.21 * len(labels)), layout="constrained")
    axes = figure.subplots()
    colours = [FASTER if ratio >= 1 else SLOWER for ratio in ratios]
    bars = axes.barh(labels, [ratio - 1 for ratio in ratios], left=1, color=colours, height=0.65)
    axes.bar_label(bars, [f"{ratio:g}" for ratio in ratios], padding=3, fontsize=8, color=INK)
    axes.axvline(1, color=INK, linewidth=0.8)
    axes.axvline(2, color=INK, linewidth=0.8, linestyle=":")
    axes.set(xscale="log", xlim=(min(ratios) / 2.5, max(ratios) * 3), ylim=(-0.7, len(labels) - 0.3))
    axes.set_xlabel("the peer's time over gradfit's; dotted at 2")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.tick_params(axis="y", length=0, labelsize=8)
    axes.spines[["top", "right", "left"]].set_visible(False)
    figure.savefig(DOCS / "speed.png", dpi=100)


if __name__ == "__main__":
    main()
