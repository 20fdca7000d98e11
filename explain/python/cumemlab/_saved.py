"""Reads the folder of `cumemlab explain -o`."""

import json
import os
import warnings
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ._ledger import Ledger, ledger_from

_JOURNAL_FORMAT = 1


@dataclass(frozen=True)
class Snapshot:
    seconds: float
    device: int
    occasion: str  # "change", "mark" or "failure".
    label: str
    ledger: Ledger
    live_peak: int = 0  # Of PyTorch, so far.


def _height(held: Ledger) -> tuple[int, int, int]:
    """As the command chooses a peak."""
    idle = sum(
        abs(held.total(item=each)) for each in ("unexplained", "pool_idle", "graph_pool_idle", "rounding")
    )
    return held.total(), -idle, -1 if held.tensors is None else held.tensors


@dataclass(frozen=True)
class Process:
    """Each ledger is of one GPU: by default, the one with the highest peak."""

    pid: int
    program: str
    rank: str | None
    notes: tuple[str, ...]
    snapshots: tuple[Snapshot, ...]
    stalls: tuple[dict[str, Any], ...]

    def _on(self, device: int | None) -> list[Snapshot]:
        if device is None and self.snapshots:
            device = max(self.snapshots, key=lambda each: each.ledger.total()).device
        return [each for each in self.snapshots if each.device == device]

    def peak(self, device: int | None = None) -> Ledger:
        """Its `tensors` are the live peak that PyTorch itself has counted."""
        snapshots = self._on(device)
        peak = max((each.ledger for each in snapshots), key=_height, default=Ledger(()))
        live_peak = max((each.live_peak for each in snapshots), default=0)
        if live_peak <= (peak.tensors or 0):
            return peak
        reserved = sum(peak.total(item=each, owner="PyTorch") for each in ("plain", "pool", "vmm"))
        return replace(peak, tensors=min(live_peak, reserved), tensor_sites=())

    def end(self, device: int | None = None) -> Ledger:
        """The last with a context."""
        ledgers = [each.ledger for each in reversed(self._on(device))]
        return max(ledgers, key=lambda each: each.total(item="observer") > 0, default=Ledger(()))

    def marks(self, device: int | None = None) -> dict[str, Ledger]:
        """The last of each name."""
        return {each.label: each.ledger for each in self._on(device) if each.occasion == "mark"}


@dataclass(frozen=True)
class Run:
    processes: tuple[Process, ...]

    def peak(self) -> Ledger:
        """The highest of any process on any GPU."""
        return max((each.peak() for each in self.processes), key=Ledger.total, default=Ledger(()))


def _snapshot(line: dict[str, Any]) -> Snapshot:
    held = line["ledger"]
    start = line["seconds"], held["device"], line["occasion"], line["label"], ledger_from([held])
    peaks = [each["live_peak"] for each in held.get("allocators", ()) if each["framework"] == "PyTorch"]
    return Snapshot(*start, sum(peaks))


def _process(path: Path) -> Process:
    *whole, last = path.read_text(encoding="utf-8-sig").split("\n")
    try:
        heading, *lines = [json.loads(line) for line in whole if line.strip()] or [json.loads(last)]
        reasons = [each["reason"] for each in heading.get("gaps", [])]
        try:
            lines += [json.loads(last)] if whole and last.strip() else []
        except ValueError:
            reasons.append("its last line was cut short")
        if len(lines) < heading.get("snapshots", 0):
            reasons.append("it was cut short")
        if heading.get("open"):
            reasons.append("its process is still running, or could not close it")
        for reason in reasons:
            warnings.warn(f"the journal {path.name} is incomplete: {reason}", stacklevel=3)
        if heading["journal_format"] != _JOURNAL_FORMAT:
            raise ValueError(f"this cumemlab reads format {_JOURNAL_FORMAT}, not {heading['journal_format']}")
        snapshots = tuple(map(_snapshot, lines))
        stalls: Any = next((each["stalls"] for each in reversed([heading, *lines]) if "stalls" in each), ())
        return Process(
            heading["pid"],
            heading["program"],
            heading.get("rank"),
            tuple(heading["notes"]),
            snapshots,
            tuple(stalls),
        )
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(f"{path}: not a whole journal: {error!r}") from error


def load(folder: str | os.PathLike[str]) -> Run:
    """Raises ValueError for a folder with no run or a damaged journal, and warns of what was lost."""
    journals = sorted(Path(folder).glob("process-*.jsonl"))
    lost = [*Path(folder).glob("process-*.lost"), *(each for each in journals if each.stat().st_size == 0)]
    if not journals and not lost:
        raise ValueError(f"{folder}: no explained process wrote here")
    for each in lost:
        warnings.warn(
            f"the journal of {each.stem} could not be written whole, so its ledger is incomplete",
            stacklevel=2,
        )
    return Run(tuple(_process(each) for each in journals if each not in lost))
