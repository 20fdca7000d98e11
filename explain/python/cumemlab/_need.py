"""What a stretch of a program needs: its peak, without the cache that PyTorch left idle."""

import sys
from typing import Any


class NeedMeter:
    """It resets PyTorch's peaks, since an earlier test's would hide this one's."""

    def __init__(self) -> None:
        self._torch: Any = sys.modules.get("torch")
        self._peaks = {"allocated_bytes": 0, "reserved_bytes": 0}
        if self._torch is None:
            return
        for device in self._devices():
            self._torch._C._cuda_resetPeakMemoryStats(device)
        self._reset = self._torch._C._cuda_resetPeakMemoryStats
        self._wrapper = self._torch._C._cuda_resetPeakMemoryStats = self._note_and_reset

    def _devices(self) -> range:
        cuda = self._torch.cuda
        return range(cuda.device_count() if cuda.is_initialized() else 0)

    def _note(self) -> int:
        """Returns what PyTorch has reserved now."""
        reserved = 0
        for device in self._devices():
            stats = self._torch.cuda.memory_stats_as_nested_dict(device)
            self._peaks = {key: max(peak, stats[key]["all"]["peak"]) for key, peak in self._peaks.items()}
            reserved = max(reserved, stats["reserved_bytes"]["all"]["current"])
        return reserved

    def _note_and_reset(self, device: int) -> None:
        self._note()
        self._reset(device)

    def needed(self, peak: int, held_now: int) -> int:
        if self._torch is None:
            return peak
        outside = max(held_now - self._note(), peak - self._peaks["reserved_bytes"])
        return min(peak, self._peaks["allocated_bytes"] + outside)

    def close(self) -> None:
        if self._torch is not None and self._torch._C._cuda_resetPeakMemoryStats is self._wrapper:
            self._torch._C._cuda_resetPeakMemoryStats = self._reset
