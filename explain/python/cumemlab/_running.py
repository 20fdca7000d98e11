"""Asks the tracer in this process."""

import ctypes
import json
import os
from pathlib import Path
from typing import Any

from ._ledger import Ledger, ledger_from


class NotExplainedError(RuntimeError):
    """This process has no ledger; the message says why."""


def _function(name: str, result: Any, library: type[ctypes.CDLL] = ctypes.CDLL) -> Any:
    path = os.environ.get("CUMEMLAB_EXPLAIN_LIBRARY")
    if not path:
        raise NotExplainedError("this process was not started by `cumemlab explain`")
    try:
        function = library(path)[name]
    except (OSError, AttributeError) as error:
        if Path(path).name not in str(error):
            raise  # A signal handler's, such as a TimeoutError.
        raise NotExplainedError(f"{error}; are this module and cumemlab of one version?") from error
    function.restype = result
    return function


def _read(name: bytes | None) -> Ledger:
    _function("cumemlab_ask_pytorch_v1", None, ctypes.PyDLL)()
    why_not = ctypes.c_char_p()
    text = _function("cumemlab_json_v1", ctypes.c_void_p)(name, ctypes.byref(why_not))
    if not text:
        raise NotExplainedError((why_not.value or b"").decode(errors="replace"))
    try:
        return ledger_from(json.loads(ctypes.string_at(text)))
    finally:
        _function("cumemlab_free_v1", None)(ctypes.c_void_p(text))


def ledger() -> Ledger:
    """What the process holds now. Raises NotExplainedError."""
    return _read(None)


def mark(name: str) -> Ledger:
    """Names this moment in the timeline, and returns its ledger. Raises NotExplainedError."""
    return _read(name.encode(errors="replace"))


def take_peak() -> int:
    """The most that the process has held on any one GPU since the last call. Raises NotExplainedError."""
    if gap := _function("cumemlab_gap_v1", ctypes.c_char_p)():
        raise NotExplainedError(gap.decode(errors="replace"))
    return int(_function("cumemlab_peak_v1", ctypes.c_longlong)())
