"""FOLDER LABELS STEPS float32|bfloat16. Prints the seconds that the steps took.

torchmil's attention model, as small as ours, on the Cox loss of 32 patients. Bags are not padded,
and stay in memory once read, as far as 8 GB go.
"""

import csv
import sys
import time
from pathlib import Path

import h5py
import torch
from torchmil.models import ABMIL

folder, labels, steps, precision = sys.argv[1:]
rows = list(csv.DictReader(Path(labels).read_text().splitlines()))
rows.sort(key=lambda row: -float(row["time"]))
died, kept = torch.tensor([float(row["event"]) for row in rows]), {}


def bag(number):
    if number in kept:
        return kept[number]
    with h5py.File(Path(folder, f"{rows[number]['patient']}.h5")) as file:
        features = torch.from_numpy(file["features"][()]).to(getattr(torch, precision))[None]
    if sum(each.nbytes for each in kept.values()) < 8e9:
        kept[number] = features
    return features


width = bag(0).shape[-1]
embedding = torch.nn.Sequential(torch.nn.Linear(width, 64), torch.nn.ReLU())
model = ABMIL((width,), att_dim=32, feat_ext=embedding)
optimiser = torch.optim.Adam(model.parameters(), 3e-4, weight_decay=5e-4)
for number in range(len(rows)):
    bag(number)
start = time.perf_counter()
for _ in range(int(steps)):
    batch = torch.randperm(len(rows))[:32].sort().values
    with torch.autocast("cpu", torch.bfloat16, enabled=precision == "bfloat16"):
        risks = torch.cat([model(bag(number)) for number in batch.tolist()]).float()
    loss = ((risks.logcumsumexp(0) - risks) * died[batch]).sum() / died[batch].sum().clamp(min=1)
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()
print(time.perf_counter() - start)
