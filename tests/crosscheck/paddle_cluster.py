"""Runs PaddlePaddle's servers and one trainer, in a network namespace that has only loopback."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def isolate() -> None:
    """Starts this script again in a network of its own: Paddle's servers obey anyone."""
    if "PSCTL_ISOLATED" not in os.environ:
        unshare = ["unshare", "--net", *(["--map-root-user"] if os.geteuid() else [])]
        environment = os.environ | {"PSCTL_ISOLATED": "1"}
        os.execvpe("unshare", [*unshare, sys.executable, "-B", *sys.argv], environment)
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("this network namespace has more than loopback")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)


def run_cluster(arguments: list[str], servers: int, first_port: int, timeout: float) -> None:
    """Runs this script with `arguments` once for each role, until the trainer has ended."""
    ports = [str(first_port + i) for i in range(servers)]
    cluster = os.environ | {
        "PADDLE_PSERVERS_IP_PORT_LIST": ",".join(f"127.0.0.1:{port}" for port in ports),
        "PADDLE_TRAINERS_NUM": "1",
        "PADDLE_TRAINER_ID": "0",
        "POD_IP": "127.0.0.1",
    }
    roles = [{"TRAINING_ROLE": "PSERVER", "PADDLE_PORT": port} for port in ports]
    roles.append({"TRAINING_ROLE": "TRAINER", "PADDLE_PORT": str(first_port + servers)})
    command = [sys.executable, "-B", os.path.abspath(sys.argv[0]), *arguments]
    with tempfile.TemporaryDirectory() as scratch, Path(scratch, "log").open("a") as log:
        processes = [
            subprocess.Popen(command, env=cluster | role, cwd=scratch, stdout=log, stderr=log)
            for role in roles
        ]
        deadline = time.monotonic() + timeout
        try:
            # Only the trainer, which comes last, ends by itself.
            while (codes := [process.poll() for process in processes])[-1] != 0:
                if any(codes) or time.monotonic() > deadline:
                    sys.exit(f"{Path(log.name).read_text()}\n{arguments}: exit codes {codes}")
                time.sleep(0.1)
        finally:
            for process in processes:
                process.kill()
                process.wait()
