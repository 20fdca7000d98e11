"""Lays panels out as one plot for each experiment, and one by one for the page."""

import io
import os
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure

from . import charts, diagrams, style
from .bundle import Experiment
from .captions import caption_lines
from .files import save_figure
from .points import PanelData, panel_data
from .spec import Plot, SpecError, default_plot, plot_of

PANEL_INCHES = 6
DRAWERS = {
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
    """In inches, with the title and the axis."""
    rows = len(charts.rows_of(data))
    if data.panel.kind == "line":
        return charts.LINE_INCHES + 0.95
    if data.panel.kind == "grid":
        return 0.55 + 0.25 * bool(data.panel.columns) + 0.25 * bool(data.panel.axis) + 0.3 * rows
    if data.panel.kind == "layout":
        return 0.95 + 0.38 * rows
    return 0.95 + rows * (0.1 + 0.21 * len(data.values_of(data.panel.series)))


def _title(data: PanelData) -> str:
    is_cut = data.panel.kind != "line" and len(charts.rows_of(data, None)) > charts.MOST_ROWS
    return data.panel.title + (f" (the first {charts.MOST_ROWS})" if is_cut else "")


def _draw_strip(strip: SubFigure, row: list[PanelData], plot: Plot) -> None:
    every_axes = strip.subplots(1, len(row), squeeze=False)[0]
    for axes, data in zip(every_axes, row, strict=True):
        DRAWERS[data.panel.kind](axes, data, plot)
    if len(row) == 1:
        style.title_strip(strip, _title(row[0]))
        return
    every_axes[1].set(yticks=[], ylabel="")
    limits = [limit for axes in every_axes for limit in axes.get_xlim()]
    for axes, data in zip(every_axes, row, strict=True):
        axes.set_title("\n".join(style.wrapped(_title(data), 34)), fontweight="bold", fontsize=10)
        if data.panel.kind != "grid":
            axes.set_xlim(min(limits), max(limits))


def _in_rows(panels: list[PanelData]) -> list[list[PanelData]]:
    """Each panel has the whole width, but two of one kind with the same rows and unit stand side by side."""

    def shape(data: PanelData) -> tuple[str, list[str], str]:
        return data.panel.kind, charts.rows_of(data), data.points[0].unit

    rows: list[list[PanelData]] = []
    for data in panels:
        if rows and len(rows[-1]) == 1 and data.panel.kind != "line" and shape(rows[-1][0]) == shape(data):
            rows[-1].append(data)
        else:
            rows.append([data])
    return rows


def _whole_figure(headline: str, caption: list[str], panels: list[PanelData], plot: Plot) -> Figure:
    rows = _in_rows(panels)
    heights = [max(map(_height, row)) for row in rows]
    figure = style.headed_figure(headline, caption, sum(heights) or 1)
    if not panels:
        figure.text(0.5, 0.5, "There is no conclusive reading to draw.", ha="center")
        return figure
    grid = figure.add_gridspec(len(rows), 1, height_ratios=heights)
    for index, row in enumerate(rows):
        _draw_strip(figure.add_subfigure(grid[index]), row, plot)
    return figure


def _panel_svg(data: PanelData, plot: Plot, in_whole: Axes) -> bytes:
    """On the scale that it has in the whole plot, which a pair shares."""
    figure = Figure((PANEL_INCHES, _height(data)), layout="constrained")
    axes = figure.add_subplot()
    DRAWERS[data.panel.kind](axes, data, plot)
    axes.set_xlim(in_whole.get_xlim())
    style.title_strip(figure, "\n".join(style.wrapped(_title(data), 68)))
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None}, bbox_inches="tight")
    return svg.getvalue()


def _panels_with_data(experiment: Experiment, plot: Plot) -> list[PanelData]:
    panels = [data for panel in plot.panels if (data := panel_data(experiment, panel)).points]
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
    caption = caption_lines(experiment, panels, plot)
    whole = _whole_figure(headline, caption, panels, plot)
    save_figure(whole, folder / experiment.name)
    separate = [
        (data.panel.title, _panel_svg(data, plot, axes))
        for data, axes in zip(panels, whole.axes, strict=True)
        if with_panels
    ]
    return Drawing(headline, " ".join(caption), separate)


def draw_all(experiments: list[Experiment], folder: Path, *, with_panels: bool) -> dict[str, Drawing]:
    folder.mkdir(parents=True, exist_ok=True)
    with ProcessPoolExecutor(min(len(experiments), len(os.sched_getaffinity(0)), 16)) as pool:
        drawings = pool.map(partial(draw, folder=folder, with_panels=with_panels), experiments)
        return {each.name: drawing for each, drawing in zip(experiments, drawings, strict=True)}
