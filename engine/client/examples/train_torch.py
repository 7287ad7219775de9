"""Trains a PyTorch model whose parameters and embeddings live on psctl's servers.

Start the servers with updater.toml, and then this once for each rank. `man psctl-client` shows how.
"""

import argparse
import csv
import gzip
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import psctl_client
import torch
from numpy.typing import NDArray

COLUMNS = ("user", "ad", "site")
BATCH = 64

Data = tuple[NDArray[np.uint64], torch.Tensor]


def read(path: Path) -> Data:
    with gzip.open(path, "rt") as file:
        rows = list(csv.DictReader(file))
    keys = [[psctl_client.key(column, row[column]) for column in COLUMNS] for row in rows]
    return np.array(keys, np.uint64), torch.tensor([float(row["clicked"]) for row in rows])


def batches(data: Data, rank: int = 0, ranks: int = 1) -> Iterator[Data]:
    keys, labels = data
    for first in range(rank * BATCH, len(labels), ranks * BATCH):
        yield keys[first : first + BATCH], labels[first : first + BATCH]


def make_net(dim: int) -> torch.nn.Module:
    torch.manual_seed(1)
    layers = torch.nn.Linear(len(COLUMNS) * (1 + dim), 32), torch.nn.ReLU(), torch.nn.Linear(32, 1)
    return torch.nn.Sequential(torch.nn.Flatten(), *layers)


def loss_of(net: torch.nn.Module, rows: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    logits = net(rows).squeeze(1) + rows[:, :, 0].sum(1)
    return torch.nn.functional.binary_cross_entropy_with_logits(logits, labels)


def train(client: psctl_client.Client, data: Data, rank: int, ranks: int) -> torch.nn.Module:
    elected = client.begin_init()
    net = make_net(client.table("ids").dim)
    # These arrays share their memory with the net, so filling them updates it.
    arrays = {name: parameter.detach().numpy() for name, parameter in net.named_parameters()}
    if elected:
        for name, values in arrays.items():
            client.init_parameter(name, values)
        client.finish_init()
    client.get_parameters(arrays)
    for keys, labels in batches(data, rank, ranks):
        rows = torch.from_numpy(client.pull("ids", keys)).requires_grad_()
        net.zero_grad()
        loss_of(net, rows, labels).backward()
        client.push("ids", keys, rows.grad.numpy())
        client.send_gradients({name: each.grad.numpy() for name, each in net.named_parameters()})
        client.get_parameters(arrays)
    return net


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with psctl's sample")
    parser.add_argument("--rank", type=int, default=0)
    parser.add_argument("--ranks", type=int, default=1)
    options = parser.parse_args()
    torch.set_num_threads(1)
    with psctl_client.Client() as client:
        net = train(client, read(options.data / "sample-train.csv.gz"), options.rank, options.ranks)
        client.save()
        keys, labels = read(options.data / "sample-test.csv.gz")
        loss = loss_of(net, torch.from_numpy(client.pull("ids", keys)), labels)
    print(f"rank {options.rank}: test log loss {loss.item():.4f}")


if __name__ == "__main__":
    main()
