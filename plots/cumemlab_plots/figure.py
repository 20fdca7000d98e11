"""Lays panels out as one figure for each experiment, and one by one for the page."""

import io
import os
import textwrap
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import ScaledTranslation

from . import charts, diagrams, style
from .bundle import Experiment, environment_of
from .files import save_figure
from .points import PanelData, panel_data
from .spec import Plot, SpecError, default_plot, plot_of

PANEL_INCHES = 5.2
MOST_ENVIRONMENTS = 6
DRAWERS: dict[str, Callable[[Axes, PanelData, Plot], None]] = {
    "bars": charts.draw_bars,
    "steps": charts.draw_steps,
    "line": charts.draw_line,
    "grid": diagrams.draw_grid,
    "layout": diagrams.draw_layout,
}


@dataclass(frozen=True)
class Drawing:
    headline: str
    caption: str
    panels: list[tuple[str, bytes]]  # Title and SVG.


def _height(data: PanelData) -> float:
    """Of the axes alone, in inches."""
    rows = len(charts.rows_of(data))
    if data.panel.kind == "line":
        return 2.8
    if data.panel.kind == "layout":
        return 0.36 * rows * len(data.variants)
    if data.panel.kind == "grid":
        return 0.36 * rows
    return max(1.0, rows * (0.1 + 0.17 * len(charts.series_of(data))))


def _legend_rows(data: PanelData) -> int:
    if data.panel.kind == "layout":
        return 2 + sum(bool(variant.label) for variant in data.variants)
    return sum(bool(name or where) for name, where, _ in charts.series_of(data)) + bool(data.reported)


def _draw_panel(axes: Axes, data: PanelData, plot: Plot) -> None:
    DRAWERS[data.panel.kind](axes, data, plot)
    cut = data.panel.kind in ("bars", "grid") and len(data.values_of(data.panel.rows)) > charts.MOST_ROWS
    title = data.panel.title + (f" (the first {charts.MOST_ROWS})" if cut else "")
    if data.left_out:
        title += f"\n({data.left_out} more sets of values are not drawn)"
    axes.set_title(title, fontsize=11, fontweight="bold")
    handles, labels = axes.get_legend_handles_labels()
    if labels:
        below = axes.transAxes + ScaledTranslation(0, -0.5, axes.figure.dpi_scale_trans)
        axes.legend(
            handles,
            map(style.printable, labels),
            loc="upper right",
            bbox_to_anchor=(1, 0),
            bbox_transform=below,
            borderaxespad=0,
        )


def _caption(experiment: Experiment, panels: list[PanelData]) -> str:
    environments = list(dict.fromkeys(map(environment_of, experiment.results)))
    by_gpu: dict[str, list[str]] = {}
    for each in environments[:MOST_ENVIRONMENTS]:
        by_gpu.setdefault(each.gpu, []).append(each.driver)
    text = "; ".join(f"{gpu} with driver {', '.join(drivers)}" for gpu, drivers in by_gpu.items())
    if len(environments) > MOST_ENVIRONMENTS:
        text += f"; and {len(environments) - MOST_ENVIRONMENTS} more"
    if len(environments) > 1:
        agree = all(len(data.variants) == 1 for data in panels)
        text += ". They agree on every value shown" if agree else ". Letters mark those that differ"
    if any(each["counts"]["inconclusive"] or each["counts"]["error"] for each in experiment.results):
        text += ". Failed and inconclusive readings are left out"
    return style.printable(f"Measured on {text}.")


def _whole_figure(headline: str, caption: str, panels: list[PanelData], plot: Plot) -> Figure:
    columns = 2 if len(panels) > 1 else 1
    rows = [panels[i : i + columns] for i in range(0, len(panels), columns)]
    heights = [max(map(_height, row)) for row in rows]
    around = sum(1.15 + 0.2 * max(map(_legend_rows, row)) for row in rows)
    width = PANEL_INCHES * columns + 1
    figure = Figure((width, sum(heights) + around + 1.1), layout="constrained")
    figure.suptitle(textwrap.fill(headline, int(width * 8.4)), fontsize=13, fontweight="bold")
    figure.supxlabel(textwrap.fill(caption, int(width * 14)), fontsize=8.5, color=style.MUTED)
    if not panels:
        figure.text(0.5, 0.5, "There is no conclusive reading to draw.", ha="center")
        return figure
    grid = figure.add_gridspec(len(rows), columns, height_ratios=heights, wspace=0.05, hspace=0.06)
    for index, data in enumerate(panels):
        _draw_panel(figure.add_subplot(grid[divmod(index, columns)]), data, plot)
    return figure


def _panel_svg(data: PanelData, plot: Plot) -> bytes:
    figure = Figure((PANEL_INCHES, _height(data) + 1 + 0.2 * _legend_rows(data)), layout="constrained")
    _draw_panel(figure.add_subplot(), data, plot)
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None}, bbox_inches="tight")
    return svg.getvalue()


def _panels_with_data(experiment: Experiment, plot: Plot) -> list[PanelData]:
    panels = [data for panel in plot.panels if (data := panel_data(experiment, panel)).variants]
    for data in panels:
        for dimension in filter(None, (data.panel.x, data.panel.rows, data.panel.columns, data.panel.series)):
            if data.values_of(dimension) == [""]:
                place = f'{experiment.name}.json: plot: the panel "{data.panel.title}"'
                raise SpecError(f'{place}: its readings have no dimension "{dimension}"')
    return panels


def draw(experiment: Experiment, folder: Path, *, with_panels: bool) -> Drawing:
    plot = plot_of(experiment)
    panels = _panels_with_data(experiment, plot)
    # A headline states the expected finding, so it is only used over readings that bear it out.
    borne_out = len(panels) == len(plot.panels) and all(
        each["verdict"] in ("ok", "unrecorded") and not each["behaviour_overridden"]
        for each in experiment.results
    )
    if not panels:
        plot = default_plot(experiment)
        panels = _panels_with_data(experiment, plot)
    headline = style.printable(plot.headline if borne_out and plot.headline else experiment.title)
    caption = _caption(experiment, panels)
    with matplotlib.rc_context(style.SETTINGS), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        save_figure(_whole_figure(headline, caption, panels, plot), folder / experiment.name)
        separate = [(data.panel.title, _panel_svg(data, plot)) for data in panels if with_panels]
    return Drawing(headline, caption, separate)


def draw_all(experiments: list[Experiment], folder: Path, *, with_panels: bool) -> dict[str, Drawing]:
    folder.mkdir(parents=True, exist_ok=True)
    with ProcessPoolExecutor(min(len(experiments), len(os.sched_getaffinity(0)), 12)) as pool:
        drawings = pool.map(partial(draw, folder=folder, with_panels=with_panels), experiments)
        return {each.name: drawing for each, drawing in zip(experiments, drawings, strict=True)}
