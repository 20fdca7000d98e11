"""`@pytest.mark.gpu_budget("2 GiB")` fails a test during which the process held more than that on a GPU."""

# Every pytest imports an installed plugin, however old. So nothing newer than pytest 6 may be evaluated.
from __future__ import annotations

import contextlib
import re

import pytest

from ._need import NeedMeter
from ._running import NotExplainedError, ledger, take_peak

_SHIFTS = {"": 0, "b": 0, "byte": 0, "bytes": 0} | {
    name: shift
    for prefix, shift in (("kibi", 10), ("mebi", 20), ("gibi", 30), ("tebi", 40))
    for name in (f"{prefix[0]}i", f"{prefix[0]}ib", f"{prefix}byte", f"{prefix}bytes")
}
_held_at_start: dict[pytest.Item, int] = {}
_need_meters: dict[pytest.Item, NeedMeter] = {}


def _bytes_in(size: object) -> int:
    # In "1,024 MiB" the comma could be a decimal mark; in "1,024.0 MiB" and "1,024 bytes" it cannot.
    grouped = r"[1-9]\d{0,2}(?:(?:,\d{3})+\.\d+|(?:,\d{3}){2,}|,\d{3}(?!\s*[kmgt]))"
    parts = re.fullmatch(rf"\s*(\d+\.?\d*|\.\d+|{grouped})\s*([a-z]*)\s*", str(size).lower())
    if not parts or parts[2] not in _SHIFTS:
        pytest.fail(
            f'gpu_budget takes bytes or a size such as "2 GiB", not {size!r}; GB and MB are ambiguous',
            pytrace=False,
        )
    return round(float(parts[1].replace(",", "")) * (1 << _SHIFTS[parts[2]]))


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "gpu_budget(size, growth=False, on='peak'): the most GPU memory, under `cumemlab explain`"
    )


# These two run after pytest's own: once the fixtures are set up, and once the test has passed.
@pytest.hookimpl(trylast=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    if marker := item.get_closest_marker("gpu_budget"):
        with contextlib.suppress(NotExplainedError):
            ledger()
            take_peak()
            held = take_peak()
            if marker.kwargs.get("on") == "needed":
                meter = _need_meters[item] = NeedMeter()
                item.addfinalizer(meter.close)
                held = meter.needed(held, held)
            _held_at_start[item] = held if marker.kwargs.get("growth") else 0


@pytest.hookimpl(trylast=True)
def pytest_runtest_call(item: pytest.Item) -> None:
    marker = item.get_closest_marker("gpu_budget")
    if marker is None:
        return
    budget = _bytes_in(marker.args[0] if marker.args else marker.kwargs.get("size"))
    figure = marker.kwargs.get("on", "peak")
    if figure not in ("peak", "needed"):
        pytest.fail(f'gpu_budget is on "peak" or on "needed", not on {figure!r}', pytrace=False)
    start = _held_at_start.pop(item, 0)
    try:
        end, peak = ledger(), take_peak()
    except NotExplainedError as error:
        pytest.skip(f"it passed, but its gpu_budget was not checked: {error}")
    if meter := _need_meters.pop(item, None):
        peak = meter.needed(peak, take_peak())
    peak -= start
    if peak > budget:
        what = "GPU memory grew by" if start else "It needed" if meter else "The peak on the GPU was"
        sizes = f"{peak / 2**20:,.1f} MiB, over the budget of {budget / 2**20:,.1f} MiB"
        pytest.fail(f"{what} {sizes}. At its end:\n{end}", pytrace=False)
