"""The judged results that `cumemlab` hands over: its `check` and `compare` JSON, with descriptions."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Json = dict[str, Any]

VERDICTS = ("skipped", "ok", "unrecorded", "changed", "inconclusive", "error")
CONCLUSIVE = frozenset({"ok", "unrecorded", "changed"})


@dataclass(frozen=True)
class Environment:
    id: str
    gpu: str
    driver: str

    @property
    def label(self) -> str:
        return f"{self.gpu}, driver {self.driver}"


@dataclass(frozen=True)
class Experiment:
    name: str
    title: str
    explanation: str
    remedy: str
    symptoms: list[str]
    recognise: dict[str, str]
    words: dict[str, dict[str, str]]  # For each case and reading.
    plot: Any
    results: list[Json]


@dataclass(frozen=True)
class Bundle:
    experiments: list[Experiment]
    results: list[Json]
    counts: dict[str, int]
    comparison: Json
    dissents: list[Json]
    gaps: list[str]
    warnings: list[str]
    costs: list[Json]


def environment_of(result: Json) -> Environment:
    return Environment(result["environment_id"], result["environment"]["gpu"], result["driver_label"])


def worst(verdicts: list[str]) -> str:
    return max(verdicts, key=VERDICTS.index)


def _newest_revision(name: str, results: list[Json]) -> list[Json]:
    """Another revision's readings mean something else, so they share no plot or table with these."""
    own = [each for each in results if each["experiment"] == name]
    newest = max(each["revision"] for each in own)
    return [each for each in own if each["revision"] == newest]


def load_bundle(path: Path) -> Bundle:
    data = json.loads(path.read_text(encoding="utf-8"))
    data["experiments"] = [
        Experiment(name=name, results=_newest_revision(name, data["results"]), **described)
        for name, described in sorted(data["experiments"].items())
    ]
    return Bundle(**data)
