"""Checks the PyTorch example against local training, and torchrun. Usage: client.py BUILD_DIR"""

import contextlib
import os
import secrets
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch

BUILD = Path(sys.argv[1]).resolve()
SHARE = BUILD / "share/psctl"
PACKAGES = BUILD / "lib/python3/dist-packages"
sys.path[:0] = [str(PACKAGES), str(SHARE / "examples")]

import psctl_client  # noqa: E402
import train_torch  # noqa: E402

# A loopback address of its own keeps its ports free.
HOST = f"127.1.{os.getpid() // 250 % 250}.{os.getpid() % 250 + 1}"
os.environ |= {"PSCTL_SECRET": secrets.token_hex(), "PYTHONPATH": str(PACKAGES)}


@contextlib.contextmanager
def servers() -> Iterator[None]:
    os.environ["PSCTL_SERVERS"] = f"{HOST}:7001,{HOST}:7002"
    with tempfile.TemporaryDirectory() as run:
        command = [str(BUILD / "psctl"), "serve", str(SHARE / "examples/updater.toml")]
        started = [subprocess.Popen([*command, "--output", run, "--index", str(i)]) for i in (0, 1)]
        try:
            yield
        finally:
            del os.environ["PSCTL_SERVERS"]
            for server in started:
                server.terminate()
                server.wait()


def train_locally(data: train_torch.Data) -> tuple[torch.nn.Module, torch.Tensor]:
    """As updater.toml says. A key's first push makes its vector, and does not train it."""
    distinct = np.unique(data[0])
    net = train_torch.make_net(8)
    table = torch.zeros(len(distinct), 9, requires_grad=True)
    optimizer = torch.optim.SGD([{"params": net.parameters()}, {"params": table, "lr": 4}], lr=0.1)
    seen = torch.zeros(len(distinct), dtype=torch.bool)
    for keys, labels in train_torch.batches(data):
        ids = torch.from_numpy(np.searchsorted(distinct, keys))
        optimizer.zero_grad()
        train_torch.loss_of(net, table[ids], labels).backward()
        table.grad[~seen, 1:] = 0
        seen[ids] = True
        optimizer.step()
    return net, table


def check_one_client() -> None:
    keys, labels = train_torch.read(SHARE / "data/sample-train.csv.gz")
    for rows in (10 * train_torch.BATCH, len(labels)):
        data = keys[:rows], labels[:rows]
        with servers(), psctl_client.Client() as client:
            net = train_torch.train(client, data, 0, 1)
            remote = [*net.parameters(), torch.from_numpy(client.pull("ids", np.unique(data[0])))]
        net, table = train_locally(data)
        pairs = zip(remote, [*net.parameters(), table], strict=True)
        gap = max((a - b).abs().max().item() for a, b in pairs)
        print(f"one client, {rows} rows: weights differ from local training by {gap:.2g}")
        assert gap < 1e-5


def check_two_processes() -> None:
    command = [sys.executable, str(SHARE / "examples/train_torch.py"), str(SHARE / "data")]
    with servers():
        ranks = [
            subprocess.Popen(
                [*command, "--ranks=2", f"--rank={rank}"], stdout=subprocess.PIPE, text=True
            )
            for rank in (0, 1)
        ]
        lines = [rank.communicate()[0] for rank in ranks]
    print(*lines, sep="", end="")
    # Always giving the click rate would score 0.60.
    assert all(float(line.split()[-1]) < 0.56 for line in lines)


def check_torchrun() -> None:
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--no-python"]
    meeting = [f"--master-addr={HOST}", "--master-port=7003"]
    outputs = []
    for launcher, workers in (([], 2), ([*torchrun, *meeting], 1)):
        with tempfile.TemporaryDirectory() as run:
            train = [str(BUILD / "psctl"), "train", str(SHARE / "configs/two-phase.toml")]
            command = [*launcher, *train, "--output", run, "--set", f"train.workers={workers}"]
            result = subprocess.run(command, check=True, capture_output=True, text=True)
            outputs.append(result.stdout.splitlines()[-1])
    print("under torchrun:", outputs[1])
    assert outputs[0] == outputs[1]


if __name__ == "__main__":
    check_one_client()
    check_two_processes()
    check_torchrun()
