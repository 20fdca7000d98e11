"""Every mark differs in shape, pattern or wording as well as in colour."""

import textwrap
import warnings
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.transforms import ScaledTranslation

# The docs show a plot 830 pixels wide, which makes text of 10 points 14 pixels high.
FIGURE_INCHES = 8.3
TEXT_LINE_INCHES = 0.2
INK = "#1c2128"
MUTED = "#57606a"
GREY = "#afb8c1"
COLOURS = ("#0b5cad", "#e69f00", "#009e73", "#8c4a8f", "#56b4e9", "#d55e00")
MARKERS = ("o", "s", "^", "v", "P", "X")
DASHES = ("-", "--", ":", "-.")
# Fill and text. The fills differ in lightness, so they survive printing in grey.
TONES = {
    "good": ("#e4f1fb", INK),
    "warning": ("#f0b64b", INK),
    "bad": ("#7a1f14", "white"),
    "plain": ("#eaeef2", INK),
    "differs": ("white", INK),
}
REPORTED: dict[str, Any] = {
    "linestyle": "none",
    "marker": "D",
    "markersize": 7,
    "markerfacecolor": "white",
    "markeredgecolor": INK,
    "zorder": 5,
}

SETTINGS: dict[Any, Any] = {
    "font.size": 10,
    "text.parse_math": False,  # A $ in a GPU's name is a dollar sign.
    "text.color": INK,
    "axes.edgecolor": MUTED,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.titlesize": 11,
    "axes.titlelocation": "left",
    "grid.color": "#e3e7eb",
    "figure.constrained_layout.h_pad": 0.09,
    "figure.constrained_layout.w_pad": 0.08,
    "legend.frameon": False,
    "legend.fontsize": 9,
    "svg.fonttype": "none",
    "svg.hashsalt": "cumemlab",
}
matplotlib.rcParams.update(SETTINGS)
warnings.filterwarnings("ignore", "Glyph .* missing")


def printable(text: str) -> str:
    """An SVG file cannot hold control characters."""
    return "".join(letter if letter.isprintable() or letter == "\n" else "?" for letter in text)


def number_text(number: float, sign: str = "") -> str:
    if number == 0:
        return "0"
    form = ".2g" if abs(number) < 1 else ",.1f" if abs(number) < 100 else ",.0f"
    return f"{number:{sign}{form}}".removesuffix(".0").replace("-", "\N{MINUS SIGN}")


def wrapped(text: str, width: int) -> list[str]:
    """In lines of like length, so that no word is left alone on the last."""
    lines = textwrap.wrap(printable(text), width)
    while (
        width > 1 and len(lines) > 1 and len(even := textwrap.wrap(printable(text), width - 1)) == len(lines)
    ):
        lines, width = even, width - 1
    return lines


def headed_figure(headline: str, caption: list[str], inches: float) -> Figure:
    """With `inches` of room between the headline and the caption."""
    above = wrapped(headline, 74)
    below = [line for each in caption for line in textwrap.wrap(printable(each), 116)]
    figure = Figure(
        (FIGURE_INCHES, inches + 0.22 * len(above) + 0.16 * len(below) + 0.3), layout="constrained"
    )
    figure.suptitle("\n".join(above), x=0.012, ha="left", fontsize=13, fontweight="bold")
    figure.supxlabel("\n".join(below), x=0.012, ha="left", fontsize=9, color=MUTED)
    return figure


def title_strip(strip: Figure | SubFigure, title: str) -> None:
    strip.suptitle(printable(title), x=0.012, ha="left", fontsize=11)


def label_at_right(axes: Axes, labels: list[tuple[float, str, str]], inches: float) -> None:
    """Joins each text to its height by a line in its colour, and moves texts apart that would collide."""
    bottom, top = axes.get_ylim()
    gap = min(TEXT_LINE_INCHES / inches, 1 / max(1, len(labels)))
    beside = axes.transAxes + ScaledTranslation(0.25, 0, axes.figure.dpi_scale_trans)
    place = -gap / 2
    for index, (y, text, colour) in enumerate(sorted(labels)):
        height = (y - bottom) / (top - bottom)
        place = min(max(height, place + gap), 1 - gap * (len(labels) - 1 - index))
        line = {"arrowstyle": "-", "color": colour, "linewidth": 2, "relpos": (0, 0.5), "shrinkB": 0}
        axes.annotate(
            printable(text), (1, height), (1, place), "axes fraction", beside, va="center", arrowprops=line
        )


def label_rows(axes: Axes, labels: list[str]) -> None:
    """Puts the first at the top."""
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(len(labels) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)
