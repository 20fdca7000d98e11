"""Picks the readings that a panel shows, each with its value in every environment."""

import glob
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from statistics import median_low

from . import style
from .bundle import CONCLUSIVE, Environment, Experiment, Json, environment_of
from .spec import Panel

MIB = 1 << 20


@dataclass(frozen=True)
class Point:
    """A reading is drawn once, however many environments measured it. Numbers are in the axis's unit."""

    dimensions: dict[str, str]
    unit: str
    measured: list[tuple[Environment, float | str]] = field(default_factory=list)

    def __getitem__(self, dimension: str) -> str:
        return self.dimensions.get(dimension, "")

    @property
    def words(self) -> list[str]:
        return list(dict.fromkeys(value for _, value in self.measured if isinstance(value, str)))

    @property
    def numbers(self) -> list[float]:
        return [value for _, value in self.measured if not isinstance(value, str)] or [0.0]

    @property
    def median(self) -> float:
        return median_low(self.numbers)

    def text(self, number: float | None = None) -> str:
        """The whole range, or one number, with the unit."""
        ends = (min(self.numbers), max(self.numbers)) if number is None else (number,)
        amount = " to ".join(dict.fromkeys(map(style.number_text, ends)))
        return amount if amount == "0" or self.unit == "count" else f"{amount} {self.unit}"

    def where(self, value: float | str) -> list[Environment]:
        return list(dict.fromkeys(environment for environment, each in self.measured if each == value))


@dataclass(frozen=True)
class Reported:
    """Someone else's value for a reading that was also measured."""

    point: Point
    number: float
    source: str


@dataclass(frozen=True)
class PanelData:
    panel: Panel
    points: list[Point]
    reported: list[Reported]

    @property
    def environments(self) -> list[Environment]:
        return list(dict.fromkeys(environment for point in self.points for environment, _ in point.measured))

    def values_of(self, dimension: str) -> list[str]:
        return list(dict.fromkeys(point[dimension] for point in self.points))

    def having(self, dimension: str, value: str) -> list[Point]:
        return [point for point in self.points if point[dimension] == value]


def _rank(patterns: list[str], name: str) -> int | None:
    literal = (glob.escape(each).replace("[*]", "*") for each in patterns)  # Only * is special.
    return next((i for i, each in enumerate(literal) if fnmatchcase(name, each)), None)


def _dimensions(result: Json, entry: Json) -> dict[str, str]:
    case, name = entry["case"], entry["reading"]
    reading, _, place = name.partition("[")
    dimensions = dict(result["cases"].get(case, {}).get("parameters", {}))
    dimensions.update(pair.partition("=")[::2] for pair in place.rstrip("]").split(",") if pair)
    return {**dimensions, "case": case, "reading": reading, "name": name, "id": f"{case}: {name}"}


def _chosen(panel: Panel, entries: list[Json]) -> list[Json]:
    """In the order of the panel's patterns."""
    ranked = [
        (_rank(panel.case, each["case"]), _rank(panel.reading, each["reading"]), i)
        for i, each in enumerate(entries)
    ]
    return [entries[i] for *_, i in sorted(rank for rank in ranked if None not in rank)]


def _axis_unit(unit: str, entries: list[Json]) -> tuple[str, float]:
    """Its name and its size."""
    values = [each["value"] for each in entries if each["unit"] == unit]
    if unit == "bytes":
        return ("GiB", 1024 * MIB) if max(values) >= 16 * 1024 * MIB else ("MiB", MIB)
    if unit == "seconds":
        return ("µs", 1e-6) if min(values) < 1e-4 else ("ms", 1e-3)
    return unit, 1


def _running_totals(changes: list[Point]) -> list[Point]:
    """An environment that lacks a step has no total from there on."""
    totals: list[Point] = []
    sums = {where: 0.0 for point in changes for where, _ in point.measured}
    for point in changes:
        before = sums
        sums = {
            where: before[where] + change
            for where, change in point.measured
            if where in before and not isinstance(change, str)
        }
        if sums:
            totals.append(Point(point.dimensions, point.unit, list(sums.items())))
    return totals


def panel_data(experiment: Experiment, panel: Panel) -> PanelData:
    """Readings that failed or are inconclusive are not drawn."""
    chosen = [
        (result, each)
        for result in experiment.results
        for each in _chosen(panel, [each for each in result["readings"] if each["verdict"] in CONCLUSIVE])
    ]
    entries = [each for _, each in chosen]
    units = {unit: _axis_unit(unit, entries) for unit in {each["unit"] for each in entries}}
    points: dict[tuple[str, str], Point] = {}
    sizes: dict[tuple[str, str], float] = {}
    for result, each in chosen:
        key, value = (each["case"], each["reading"]), each["value"]
        unit, sizes[key] = units[each["unit"]]
        point = points.setdefault(key, Point(_dimensions(result, each), unit))
        point.measured.append(
            (environment_of(result), value if isinstance(value, str) else value / sizes[key])
        )
    if panel.kind == "steps":
        return PanelData(panel, _running_totals(list(points.values())), [])
    reported = [
        Reported(points[key], each["value"] / sizes[key], each["gpu"] or each["note"])
        for each in (experiment.results[0]["reported"] if panel.kind in ("bars", "line") else [])
        if (key := (each["case"], each["reading"])) in points and not isinstance(each["value"], str)
    ]
    return PanelData(panel, list(points.values()), reported)
