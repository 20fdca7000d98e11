"""Records out_of_memory.pickle on a GPU: it begins in mid-run, has three streams, and runs out of 1 GiB.

PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True python3 record.py out_of_memory.pickle
With PyTorch 2.11 on an H200 it printed 1027604480.
"""

import contextlib
import sys

import torch

torch.cuda.set_per_process_memory_fraction(2**30 / torch.cuda.get_device_properties(0).total_memory)
early = [torch.empty(n << 20, dtype=torch.uint8, device="cuda") for n in (100, 50, 3)]
torch.cuda.memory._record_memory_history(context=None)
side = [torch.cuda.Stream() for _ in range(2)]
del early[1]
kept = []
with contextlib.suppress(torch.OutOfMemoryError):
    for i in range(1, 40):
        with torch.cuda.stream(side[i % 2]):
            batch = torch.ones((i * 9 << 20) + 1000, dtype=torch.uint8, device="cuda")
        torch.cuda.current_stream().wait_stream(side[i % 2])
        batch.record_stream(torch.cuda.current_stream())
        kept.append(batch[: len(batch) // 4] + 1)
print(torch.cuda.max_memory_reserved())
torch.cuda.memory._dump_snapshot(sys.argv[1])
