"""The ledgers of `cumemlab explain`: from inside the program that it runs, or from a saved run."""

from ._ledger import Ledger, Row, Site
from ._running import NotExplainedError, ledger, mark
from ._saved import Process, Run, Snapshot, load

__all__ = [
    "Ledger",
    "NotExplainedError",
    "Process",
    "Row",
    "Run",
    "Site",
    "Snapshot",
    "ledger",
    "load",
    "mark",
]
