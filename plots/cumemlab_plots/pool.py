"""Draws a scenario of `cumemlab replay`: the pool's addresses over time, and under them its counters."""

import json
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.patches import Patch, Rectangle
from matplotlib.ticker import MaxNLocator

from . import style
from .bundle import Json
from .charts import TICKS
from .files import save_figure
from .points import MIB

LIVE, PENDING, REFUSED = style.COLOURS[0], style.TONES["warning"][0], style.TONES["bad"][0]


def _draw_addresses(axes: Axes, pool: Json, width: float) -> None:
    steps = pool["steps"]
    patches = [
        (*each[:3], steps + width if each[3] > steps else each[3], *each[4:]) for each in pool["patches"]
    ]
    top = max((offset + size for offset, size, *_ in patches), default=0) / MIB
    height = max(top + pool["refused"] / MIB, pool["limit"] / MIB if pool["refused"] else 0) or 1
    for kind, colour in ((True, PENDING), (False, LIVE)):
        corners = [
            [
                (x - 0.5, y / MIB)
                for x, y in ((start, low), (end, low), (end, low + size), (start, low + size))
            ]
            for low, size, start, end, is_pending, _ in patches
            if is_pending == kind
        ]
        edge = 0.6 if len(patches) < 500 else 0
        axes.add_collection(
            PolyCollection(corners, facecolor=colour, edgecolor="white", linewidth=edge, rasterized=True)
        )
    for low, size, start, end, is_pending, name in patches:
        if not is_pending and size / MIB > height / 16 and end - start > steps / 5:
            label = f"{style.printable(name[:14])}: {style.number_text(size / MIB)} MiB"
            axes.text(
                (start + end - 1) / 2, (low + size / 2) / MIB, label, ha="center", va="center", color="white"
            )
    handles = [Patch(color=LIVE, label="live"), Patch(color=PENDING, label="freed, still pending")]
    if pool["refused"]:
        box = Rectangle((steps - 0.5, top), width, pool["refused"] / MIB, color=REFUSED)
        box.set_label(f"refused: {style.number_text(pool['refused'] / MIB)} MiB")
        handles.append(axes.add_patch(box))
    axes.set(xlim=(0.5, steps + width - 0.5), ylim=(0, 1.03 * height), ylabel="address in the pool, MiB")
    axes.legend(handles=handles, loc="upper left", bbox_to_anchor=(1, 1))


def _draw_counters(axes: Axes, pool: Json, width: float) -> None:
    rows = [*pool["counters"], [pool["steps"] + width, *pool["counters"][-1][1:]]]
    steps, reserved, used = zip(
        *((step - 0.5, held / MIB, live / MIB) for step, held, live in rows), strict=True
    )
    if pool["limit"] and pool["limit"] / MIB < 4 * max(reserved):
        axes.axhline(
            pool["limit"] / MIB, color=style.COLOURS[5], linestyle="--", linewidth=1.5, label="limit"
        )
    axes.step(steps, reserved, where="post", color=style.INK, linewidth=1.2, label="held by the pool")
    axes.fill_between(steps, used, step="post", color=LIVE, linewidth=0, label="live")
    axes.bar(steps[-1], pool["refused"] / MIB, -width, reserved[-1], align="edge", color=REFUSED)
    axes.set(xlabel="step", ylabel="total, MiB", ylim=(0, 1.1 * axes.get_ylim()[1]))
    axes.xaxis.set_major_locator(MaxNLocator(8, integer=True))
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1))


def draw_pool(data: Path, path: Path) -> None:
    pool = json.loads(data.read_text(encoding="utf-8"))
    figure = style.headed_figure(pool["headline"], [pool["caption"]], 4.6)
    addresses, counters = figure.subplots(2, 1, sharex=True, height_ratios=(2, 1))
    # The last step gets some width, or what was pending at a late failure could not be seen.
    width = max(1, pool["steps"] / 20)
    _draw_addresses(addresses, pool, width)
    _draw_counters(counters, pool, width)
    for axis in (addresses.yaxis, counters.yaxis, counters.xaxis):
        axis.set_major_formatter(TICKS)
    save_figure(figure, path)
