"""The moments of a run that its page can open: who held the memory then, and at which lines."""

from dataclasses import dataclass, field

from .bundle import Json
from .points import MIB
from .style import printable

MOST_MOMENTS = 10
MOST_ROWS = 8
OCCASIONS = {"failure": "at a refusal", "peak": "at the live peak", "end": "at the end"}
KINDS = {
    "saved": "saved for backward",
    "in_flight": "in the backward pass",
    "optimizer_state": "optimizer state",
}


@dataclass
class Moment:
    seconds: float
    title: str
    holders: list[list[str]] = field(default_factory=list)
    sites: list[list[str]] = field(default_factory=list)
    leads: bool = False
    left: float = 0  # Of its link on the figure, in percent.
    top: float = 0


def _rows(items: list[Json], *keys: str) -> list[list[str]]:
    largest = sorted(items, key=lambda each: -each["bytes"])[:MOST_ROWS]
    return [[f"{each['bytes'] / MIB:9,.1f}", *(printable(each[key]) for key in keys)] for each in largest]


def _moment(seconds: float, words: str, snapshots: list[Json], look: Json | None = None) -> Moment:
    earlier = [each["ledger"] for each in snapshots if each["seconds"] <= seconds] or [snapshots[0]["ledger"]]
    title = (
        ", ".join(filter(None, [f"{seconds:.2f} s", words]))
        + f": {earlier[-1]['meter'] / MIB:,.0f} MiB in use"
    )
    sites: list[Json] = next((each["sites"] for each in reversed(earlier) if each.get("sites")), [])
    made = Moment(min(seconds, snapshots[-1]["seconds"]), title, sites=_rows(sites, "site", "owner"))
    if look:
        made.title += f", {look['live'] / MIB:,.0f} of them live in {look['framework']}"
        holders = [{**each, "kind": KINDS.get(each["kind"], each["kind"])} for each in look["holders"]]
        made.holders = _rows(holders, "name", "kind", "site", "made_at")
    return made


def moments_of(process: Json, device: Json) -> list[Moment]:
    """The most telling ones that are far enough apart to be chosen, in order of time."""
    snapshots = device["snapshots"]
    looks = [each for each in process.get("looks", []) if each["device"] == device["device"]]
    looks.sort(
        key=lambda each: (each["occasion"] == "failure", each["occasion"] != "peak", each["live"]),
        reverse=True,
    )
    wanted = [
        _moment(each["seconds"], OCCASIONS.get(each["occasion"], ""), snapshots, each) for each in looks[:200]
    ]
    wanted.append(_moment(device["peak"]["seconds"], "at the peak", snapshots))
    marks = [each for each in snapshots if each["occasion"] == "mark"][-MOST_MOMENTS:]
    wanted += [_moment(each["seconds"], f'at "{printable(each["label"][:40])}"', snapshots) for each in marks]
    wanted.append(_moment(snapshots[-1]["seconds"], "at the end", snapshots))
    wanted[0].leads = True
    chosen: list[Moment] = []
    least = (snapshots[-1]["seconds"] - snapshots[0]["seconds"]) / 16
    for each in wanted:
        if len(chosen) < MOST_MOMENTS and all(abs(each.seconds - other.seconds) > least for other in chosen):
            chosen.append(each)
    return sorted(chosen, key=lambda each: each.seconds)
