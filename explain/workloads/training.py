"""A small transformer's training loop, as an example of a workload. It needs about 2 GiB."""

import argparse

import torch
from torch import nn

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--batch", type=int, default=32)
parser.add_argument("--steps", type=int, default=20)
parser.add_argument("--compile", action="store_true")
arguments = parser.parse_args()

torch.manual_seed(0)
words, width = 8192, 512
layers = [nn.TransformerEncoderLayer(width, 8, batch_first=True) for _ in range(4)]
model = nn.Sequential(nn.Embedding(words, width), *layers, nn.Linear(width, words)).cuda()
optimizer = torch.optim.AdamW(model.parameters())
for layer in layers if arguments.compile else []:
    layer.compile()

for step in range(arguments.steps):
    # Batches differ in length, as padded text does.
    length = 256 if arguments.compile else 128 + step * 37 % 129
    tokens = torch.randint(words, (arguments.batch, length), device="cuda")
    with torch.autocast("cuda", torch.bfloat16):
        loss = nn.functional.cross_entropy(model(tokens).flatten(0, 1), tokens.flatten())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print(f"loss {loss.item():.3f}, live peak {torch.cuda.max_memory_allocated()}")
