"""PyTorch programs for tests/test_explain_gpu.py. Each prints the memory that PyTorch has reserved."""

import contextlib
import signal
import sys

import cumemlab
import torch


def first_matmul():
    a, b = torch.randn(4096, 4096).cuda(), torch.randn(4096, 4096).cuda()
    cumemlab.mark("before")
    return a @ b


def many_libraries():
    torch.distributed.init_process_group("nccl", store=torch.distributed.HashStore(), rank=0, world_size=1)
    model = torch.nn.Sequential(
        torch.nn.Conv2d(3, 64, 3), torch.nn.ReLU(), torch.nn.Flatten(), torch.nn.Linear(64 * 62 * 62, 256)
    ).cuda()
    images = torch.randn(64, 3, 64, 64, device="cuda")
    model(images).sum().backward()
    for parameter in model.parameters():
        torch.distributed.all_reduce(parameter.grad)
    graph = torch.cuda.CUDAGraph()
    with torch.no_grad(), torch.cuda.graph(graph):
        scores = model(images)
    graph.replay()
    return model, graph, scores


def killed():
    with contextlib.suppress(torch.OutOfMemoryError):
        torch.empty(1 << 40, dtype=torch.uint8, device="cuda")
    torch.empty(100 << 20, dtype=torch.uint8, device="cuda")
    signal.raise_signal(signal.SIGKILL)


held = globals()[sys.argv[1]]()
torch.cuda.synchronize()
cumemlab.mark("after")
print(torch.cuda.memory_reserved())
