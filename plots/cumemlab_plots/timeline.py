"""Draws the timeline of `cumemlab explain`: for each process and device, memory over time and at its peak."""

import json
from collections import defaultdict
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from typing import cast

from matplotlib.axes import Axes
from matplotlib.figure import SubFigure

from . import style
from .bundle import Json
from .charts import TICKS
from .files import save_figure, write_html
from .moments import moments_of
from .points import MIB

MOST_PANELS = 16
MOST_BANDS = 9
MOST_MARKS = 12
SMALLEST_SHARE = 0.02
PANEL_INCHES = 3.9
# From the bottom up. Neighbours differ in lightness, so that they survive printing in grey.
SECTIONS = {
    "context": ("rest of the context", ("#6e7781", "#c3cad2", "#939ca6", "#dde2e7")),
    "allocations": ("other allocations", ("#0b5cad", "#8fc8f0", "#007a5a", "#8fd6bd", "#8c4a8f", "#d9b3db")),
    "unexplained": ("unexplained", ("#f0b64b",)),
}
FRAMEWORK_PARTS = ("live", "cached")
NAMES = {
    "plain": "cudaMalloc",
    "rounding": "rounding to pages",
    "pool": "cudaMallocAsync",
    "pool_idle": "unused in pools",
    "graph_pool": "graph allocations",
    "graph_pool_idle": "kept for graphs",
    "vmm": "cuMemCreate",
    "base": "base context",
    "stack": "thread stacks",
    "code": "code loaded",
    "heap": "device heap",
    "observer": "explain itself",
}


@dataclass(frozen=True)
class Band:
    name: str
    colour: str
    mib: list[float]


def _name(item: str, owner: str) -> str:
    if item in FRAMEWORK_PARTS:
        return f"{owner}, {item}"
    return NAMES.get(item, item) + (f" by {owner}" if owner else "")


def _with_frameworks_split(ledger: Json) -> dict[tuple[str, str], int]:
    """A framework's blocks, as what is live and what is cached, once it has been asked."""
    live = {each["framework"]: each["live"] for each in ledger.get("allocators", []) if each["live"] >= 0}
    if ledger.get("tensors", -1) >= 0:
        live["PyTorch"] = ledger["tensors"]
    rows = {(row["item"], row["owner"]): row["bytes"] for row in ledger["rows"]}
    for owner, in_use in live.items():
        blocks = sum(rows.pop((item, owner), 0) for item in ("plain", "pool", "vmm"))
        rows["live", owner], rows["cached", owner] = min(in_use, blocks), max(blocks - in_use, 0)
    return rows


def _bands(ledgers: list[Json], sections: dict[str, str]) -> list[Band]:
    """Rows too thin to be seen are added up, within their section."""
    rows: dict[tuple[str, str], list[float]] = defaultdict(lambda: [0.0] * len(ledgers))
    for moment, ledger in enumerate(ledgers):
        for key, size in _with_frameworks_split(ledger).items():
            rows[key][moment] = max(0, size / MIB)
    least = SMALLEST_SHARE * max(ledger["meter"] for ledger in ledgers) / MIB
    largest = [key for key in sorted(rows, key=lambda key: -max(rows[key])) if max(rows[key]) > least]
    bands = []
    for section, (rest, colours) in SECTIONS.items():
        keys = [
            key for item in sections for key in sorted(rows) if key[0] == item and sections[item] == section
        ]
        named = {_name(*key): rows[key] for key in keys if key in largest[:MOST_BANDS]}
        small = [rows[key] for key in keys if key not in largest[:MOST_BANDS]]
        if any(map(any, small)):
            named[rest if named else section] = [sum(column) for column in zip(*small, strict=True)]
        bands += [Band(name, colour, mib) for (name, mib), colour in zip(named.items(), cycle(colours))]
    return bands


def _draw_moments(axes: Axes, snapshots: list[Json], died_at: float | None) -> None:
    top = ("data", "axes fraction")
    labelled = float("inf")
    for each in [each for each in reversed(snapshots) if each["occasion"] == "mark"][:MOST_MARKS]:
        axes.axvline(each["seconds"], color=style.MUTED, linestyle=":", linewidth=1)
        if labelled - each["seconds"] >= (snapshots[-1]["seconds"] - snapshots[0]["seconds"]) / 30:
            labelled = each["seconds"]
            axes.annotate(
                style.printable(each["label"][:24]),
                (labelled, 0.99),
                xycoords=top,
                rotation=90,
                ha="right",
                va="top",
                fontsize=9,
                color=style.MUTED,
                bbox={"facecolor": "white", "alpha": 0.8, "edgecolor": "none", "pad": 1},
            )
    refusals = [each["seconds"] for each in snapshots if each["occasion"] == "failure"]
    survived = [each for each in refusals if died_at is None or each < died_at - 1][-MOST_MARKS:]
    for seconds in survived:
        axes.plot(seconds, 0, "^", color=style.INK, markersize=6, clip_on=False)
    if survived:
        axes.annotate("▲ refused, and went on", (0, 1.01), xycoords="axes fraction", va="bottom", fontsize=9)
    if died_at is not None:
        red = style.TONES["bad"][0]
        axes.axvline(died_at, color=red, linestyle="--", linewidth=1.2)
        axes.annotate("out of memory", (died_at, 1.01), xycoords=top, ha="center", va="bottom", color=red)


def _draw_device(
    strip: SubFigure, process: Json, device: Json, sections: dict[str, str], deaths: list[Json]
) -> Axes:
    axes, column = strip.subplots(1, 2, sharey=True, width_ratios=(12, 1))
    snapshots, peak = device["snapshots"], device["peak"]["ledger"]
    seconds = [each["seconds"] for each in snapshots]
    # The last ledger gets some width, or it could not be seen.
    seconds.append(seconds[-1] + ((seconds[-1] - seconds[0]) / 25 or 0.001))
    ledgers = [each["ledger"] for each in (*snapshots, snapshots[-1])]
    floor, level, labels = [0.0] * len(seconds), 0.0, []
    for band in _bands([*ledgers, peak], sections):
        *heights, at_peak = band.mib
        top = [low + height for low, height in zip(floor, heights, strict=True)]
        axes.fill_between(seconds, floor, top, step="post", facecolor=band.colour, linewidth=0)
        column.bar(0, at_peak, 1, level, color=band.colour)
        labels.append((level + at_peak / 2, f"{band.name}: {style.number_text(at_peak)} MiB", band.colour))
        floor, level = top, level + at_peak
    in_use = [each["meter"] / MIB for each in ledgers]
    axes.step(seconds, in_use, where="post", color=style.INK, linewidth=1.2)
    own = [each for each in deaths if (each["pid"], each["device"]) == (process["pid"], device["device"])]
    _draw_moments(axes, snapshots, own[0]["seconds"] if own else None)
    title = f"{process['program'][:24]} (process {process['pid']}) on GPU {device['device']}, {peak['gpu']}"
    style.title_strip(strip, title)
    axes.margins(x=0)
    axes.yaxis.set_major_formatter(TICKS)
    axes.set(xlabel="seconds since CUDA started", ylim=(0, 1.2 * max(*in_use, level, 1)))
    axes.set_ylabel("MiB in use on the whole GPU" if peak["device_wide"] else "MiB in use")
    column.set(xticks=[], xlim=(-0.5, 0.5), xlabel="at the\npeak")
    column.tick_params(left=False)
    column.spines["left"].set_visible(False)
    style.label_at_right(column, labels, PANEL_INCHES - 1)
    return cast(Axes, axes)


def _headline(peak: Json, sections: dict[str, str], *, is_alone: bool) -> str:
    shares: dict[str, int] = defaultdict(int)
    for row in peak["rows"]:
        is_context = sections[row["item"]] == "context"
        shares["the CUDA context" if is_context else _name(row["item"], row["owner"])] += row["bytes"]
    most = max(shares, key=lambda name: shares[name], default="the CUDA context")
    whole, part = (f"{style.number_text(each / MIB)} MiB" for each in (peak["meter"], shares[most]))
    return f"The {'peak' if is_alone else 'highest peak'} is {whole}, of which {most} takes {part}"


def draw_timeline(path: Path, blocks: Path | None = None) -> None:
    """Writes a PNG and an SVG file beside it, and with the text's blocks the page too."""
    timeline = json.loads(path.read_text(encoding="utf-8"))
    sections = dict.fromkeys(FRAMEWORK_PARTS, "allocations")
    sections |= {each["name"]: each["section"] for each in timeline["items"]}
    deaths = [each for each in timeline.get("failures", []) if not each["recovered"]]
    panels = [(process, device) for process in timeline["processes"] for device in process["devices"]]
    largest = sorted(panels, key=lambda panel: -panel[1]["peak"]["ledger"]["meter"])[:MOST_PANELS]
    headline = _headline(largest[0][1]["peak"]["ledger"], sections, is_alone=len(panels) == 1)
    caption = ["The context is grey. The black line is the memory in use, as the driver reports it."]
    if len(panels) > len(largest):
        caption.append(f"These are the {len(largest)} highest peaks of {len(panels)}.")
    figure = style.headed_figure(headline, caption, PANEL_INCHES * len(largest))
    grid = figure.add_gridspec(len(largest), 1)
    drawn = [
        _draw_device(figure.add_subfigure(grid[place]), process, device, sections, deaths)
        for place, (process, device) in enumerate(largest)
    ]
    save_figure(figure, path)
    if blocks is None:
        return
    moments = []
    for axes, panel in zip(drawn, largest, strict=True):
        for each in moments_of(*panel):
            on_figure = axes.get_xaxis_transform() + figure.transFigure.inverted()
            across, up = on_figure.transform((each.seconds, 0.98))
            each.left, each.top = round(100 * across, 2), round(100 * (1 - up), 2)
            each.leads = each.leads and axes is drawn[0]
            moments.append(each)
    values = {"svg": path.with_suffix(".svg").read_bytes(), "moments": moments, "has_failed": bool(deaths)}
    write_html(path.with_name("index.html"), "run.html", **values, **json.loads(blocks.read_bytes()))
