"""A ledger, and how its rows are picked."""

import warnings
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

_SECTIONS = {
    "allocations": (
        "plain",
        "rounding",
        "pool",
        "pool_idle",
        "graph_pool",
        "graph_pool_idle",
        "vmm",
        "arrays",
    ),
    "context": ("base", "stack", "code", "graphs", "streams", "heap", "observer"),
    "unexplained": ("unexplained",),
}
_ITEMS = {item: (item,) for items in _SECTIONS.values() for item in items} | _SECTIONS
# The files by which the first release named these libraries.
_FORMER_NAMES = {
    "cupy": {"runtime", "driver"},
    "jax": {"xla_cuda_plugin"},
    "numba": {"cydriver"},
    "cuda-python": {"cydriver", "cyruntime"},
    "triton": {"cuda_utils", "__triton_launcher"},
}


@dataclass(frozen=True)
class Row:
    device: int
    item: str
    owner: str
    bytes: int


@dataclass(frozen=True)
class Site:
    """A row's share that one line or function asked for."""

    device: int
    item: str
    owner: str
    site: str
    bytes: int


def _is_picked(row: Row | Site, item: str | None, owner: str | None, device: int | None) -> bool:
    has, wanted = row.owner.lower(), (row.owner if owner is None else owner).lower()
    is_owner = has == wanted or has in _FORMER_NAMES.get(wanted, ()) or wanted in _FORMER_NAMES.get(has, ())
    return (
        is_owner
        and device in (None, row.device)
        and (item is None or row.item in _ITEMS.get(item.lower(), ()))
    )


def _change(later: tuple[Site, ...], earlier: tuple[Site, ...]) -> tuple[Site, ...]:
    changes: Counter[tuple[int, str, str, str]] = Counter()
    for sites, sign in ((later, 1), (earlier, -1)):
        for each in sites:
            changes[each.device, each.item, each.owner, each.site] += sign * each.bytes
    return tuple(Site(*key, change) for key, change in changes.most_common() if change)


@dataclass(frozen=True)
class Ledger:
    """A device's rows add up to what the process holds on it. Subtract two ledgers to see what changed."""

    rows: tuple[Row, ...]
    device_wide: bool = False
    # These are details beside the rows. Sites come largest first.
    sites: tuple[Site, ...] = field(default=(), compare=False)
    tensor_sites: tuple[Site, ...] = field(default=(), compare=False)
    tensors: int | None = field(default=None, compare=False)
    pinned: int = field(default=0, compare=False)

    def total(self, *, item: str | None = None, owner: str | None = None, device: int | None = None) -> int:
        """`item` may be a section, such as "context". Letter case does not matter."""
        if item is not None and item.lower() not in _ITEMS:
            warnings.warn(f"no ledger has an item {item!r}; choose from {', '.join(_ITEMS)}", stacklevel=2)
        return sum(row.bytes for row in self.rows if _is_picked(row, item, owner, device))

    def sites_of(
        self, *, item: str | None = None, owner: str | None = None, device: int | None = None
    ) -> list[Site]:
        """Opens the rows that `total` would add up."""
        return [each for each in self.sites if _is_picked(each, item, owner, device)]

    def __sub__(self, earlier: "Ledger") -> "Ledger":
        changes = Counter({(row.device, row.item, row.owner): row.bytes for row in self.rows})
        changes.subtract({(row.device, row.item, row.owner): row.bytes for row in earlier.rows})
        return Ledger(
            tuple(Row(*key, change) for key, change in changes.items() if change),
            self.device_wide or earlier.device_wide,
            _change(self.sites, earlier.sites),
            _change(self.tensor_sites, earlier.tensor_sites),
            None if self.tensors is None or earlier.tensors is None else self.tensors - earlier.tensors,
            self.pinned - earlier.pinned,
        )

    def __str__(self) -> str:
        lines = [
            f"{row.bytes / 2**20:10,.1f} MiB  GPU {row.device}  {row.item} {row.owner}" for row in self.rows
        ]
        lines.append(
            f"{self.total() / 2**20:10,.1f} MiB  in all{', device-wide' if self.device_wide else ''}"
        )
        return "\n".join(line.rstrip() for line in lines)


def ledger_from(devices: list[dict[str, Any]]) -> Ledger:
    """Of the devices' ledgers as a journal has them."""

    def sites(key: str) -> tuple[Site, ...]:
        found = [
            Site(held["device"], each["item"], each["owner"], each["site"], each["bytes"])
            for held in devices
            for each in held.get(key, [])
        ]
        return _change(tuple(found), ())

    tensors = [held["tensors"] for held in devices if "tensors" in held]
    return Ledger(
        tuple(
            Row(held["device"], row["item"], row["owner"], row["bytes"])
            for held in devices
            for row in held["rows"]
        ),
        any(held["device_wide"] for held in devices),
        sites("sites"),
        sites("tensor_sites"),
        sum(tensors) if tensors else None,
        sum(held.get("pinned", 0) for held in devices),
    )
