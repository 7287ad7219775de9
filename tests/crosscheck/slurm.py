"""Runs configs/cluster/slurm.sbatch under Slurm. Usage, as root: slurm.py BUILD_DIR [CASE]...

Each node has a network namespace and a host name of its own. The whole cluster lives in private
network, mount and process namespaces, so it reaches nothing outside, and leaves nothing behind.
The cases mostly wait for Slurm, so they run side by side.
"""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
HOME = Path("/run/cluster")
PSCTL = HOME / "build/psctl"
SCRIPT = HOME / "slurm.sbatch"
NODES = [f"node{number}" for number in range(1, 10)]
AS_USER = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"]
SMALL = ["--nodes=2", "--cpus-per-task=3", "--mem=1G"]  # One worker on each node.
KILL_WAIT = 20
EPOCHS = 40

# The nodes claim the sizes that the script asks for. Cases that take a node away have their own.
SLURM_CONF = f"""
ClusterName=test
SlurmctldHost=head
SlurmUser=root
AuthInfo=socket={HOME}/munge.socket,cred_expire=20
StateSaveLocation={HOME}/state
SlurmctldPidFile={HOME}/slurmctld.pid
SlurmdPidFile={HOME}/%n.pid
SlurmdSpoolDir={HOME}/%n
SlurmdParameters=config_overrides
SlurmdTimeout=40
ProctrackType=proctrack/pgid
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
SchedulerParameters=sched_interval=2
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
KillWait={KILL_WAIT}
NodeName=node[1-9] CPUs=64 RealMemory=131072
PartitionName=main Nodes=node[1-4] Default=YES
PartitionName=fragile Nodes=node[5-7]
PartitionName=low Nodes=node[8-9] PriorityTier=1 GraceTime=30
PartitionName=high Nodes=node[8-9] PriorityTier=2
"""

# While the file `slow` exists, an epoch takes seconds, so that a job lasts as long as a case needs.
READER = """#!/bin/sh
[ ! -e slow ] || sleep 3
exec cat "$1"
"""

# Stands in for a large model, whose save ends only some time after the signal.
SLOW_TO_SAVE = f"""#!/bin/bash
setsid setpriv --pdeathsig KILL {PSCTL} "$@" &
trap 'sleep "$SAVE_SECONDS"; kill $!' TERM
wait $!
wait $!
"""


def run(*command: str | Path, cwd: Path = HOME) -> str:
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert result.returncode == 0, f"{command}: {result.stdout}{result.stderr}"
    return result.stdout


def wait_until(what: str, holds: Callable[[], object]) -> None:
    deadline = time.monotonic() + 240
    while not holds():
        assert time.monotonic() < deadline, f"waited in vain until {what}"
        time.sleep(0.5)


def write_program(path: Path, text: str) -> None:
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)


def start_daemon(name: str, *command: str) -> None:
    with (HOME / f"{name}.log").open("w") as log:
        subprocess.Popen(command, stdout=log, stderr=log)


def start_cluster(build: Path) -> None:
    os.umask(0o022)
    run("mount", "-t", "tmpfs", "-o", "mode=755", "tmpfs", "/run", cwd=SOURCE)
    PSCTL.parent.mkdir(parents=True)
    run("mount", "--bind", "-o", "ro", build, PSCTL.parent)
    shutil.copyfile(SOURCE / "configs/cluster/slurm.sbatch", SCRIPT)
    write_program(HOME / "reader", READER)
    write_program(HOME / "slow-to-save/psctl", SLOW_TO_SAVE)
    (HOME / "slurm.conf").write_text(SLURM_CONF)
    (HOME / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")  # v2 would need systemd.
    os.environ.clear()
    os.environ |= {"PATH": f"{PSCTL.parent}:/usr/sbin:/usr/bin", "SLURM_CONF": f"{HOME}/slurm.conf"}

    addresses = {name: f"10.0.0.{number}" for number, name in enumerate(["head", *NODES], 1)}
    hosts = "".join(f"{address} {name}\n" for name, address in addresses.items())
    (HOME / "hosts").write_text("127.0.0.1 localhost\n" + hosts)
    run("mount", "--bind", HOME / "hosts", "/etc/hosts")
    run("hostname", "head")
    steps = ["link set lo up", "link add switch up type bridge", "addr add 10.0.0.1/24 dev switch"]
    for node in NODES:
        steps += [
            f"netns add {node}",
            f"link add {node} up master switch type veth peer name eth0 netns {node}",
            f"-n {node} addr add {addresses[node]}/24 dev eth0",
            f"-n {node} link set eth0 up",
            f"-n {node} link set lo up",
        ]
    for step in steps:
        run("ip", *step.split())

    run("mungekey", f"--keyfile={HOME}/munge.key")
    names = ("key", "log", "pid", "seed")
    files = (f"--{name}-file={HOME}/munge.{name}" for name in names)
    run("munged", f"--socket={HOME}/munge.socket", *files)
    start_daemon("slurmctld", "slurmctld", "-D")
    for node in NODES:
        inside = ["ip", "netns", "exec", node, "unshare", "--uts"]
        start_daemon(node, *inside, "sh", "-c", f"hostname {node} && exec slurmd -D")
    idle = ["sinfo", "--noheader", "--Node", "--format=%N %t"]
    wait_until("all nodes are idle", lambda: all(f"{n} idle\n" in run(*idle) for n in NODES))


class Job:
    """A job in sync mode that saves only when it is stopped, unless `every_passes` is low."""

    def __init__(self, name: str, epochs: int = EPOCHS, every_passes: int = 1000) -> None:
        self.folder = HOME / name
        self.folder.mkdir()
        shutil.chown(self.folder, "nobody")
        sample = PSCTL.parent / "share/psctl/data/sample-test.csv.gz"
        (self.folder / "rows.csv").write_text(run("zcat", sample))
        (self.folder / "job.toml").write_text(f"""
            data = {{ label = "clicked", train = "rows.csv", command = "{HOME}/reader" }}
            features = [{{ columns = ["user", "ad", "site"], kind = "sparse" }}]
            phases = [{{ name = "only", model = {{ type = "dnn", hidden = [8] }} }}]
            train = {{ mode = "sync", epochs = {epochs}, batch_size = 64 }}
            checkpoint = {{ every_passes = {every_passes} }}
        """)
        self.epochs = epochs
        self.id = ""

    def submit(self, *options: str, save_seconds: int = 0) -> None:
        slow = [f"PATH={HOME}/slow-to-save:{os.environ['PATH']}", f"SAVE_SECONDS={save_seconds}"]
        sbatch = ["env", *(slow if save_seconds else []), "sbatch", "--parsable", "--output=log"]
        self.id = run(*AS_USER, *sbatch, *options, SCRIPT, "job.toml", "run", cwd=self.folder)
        self.id = self.id.strip()

    def start(self, *options: str, save_seconds: int = 0) -> None:
        """Returns in the middle of the run, which is slow until `finish`."""
        (self.folder / "slow").touch()
        self.submit(*SMALL, *options, save_seconds=save_seconds)
        self.await_passes(2)

    def await_passes(self, more: int) -> None:
        goal = len(self.logged_passes()) + more
        wait_until("it has trained", lambda: len(self.logged_passes()) >= goal or self.has_ended())

    def field(self, name: str) -> str:
        found = re.search(rf"\s{name}=(\S*)", run("scontrol", "show", "job", self.id))
        assert found
        return found[1]

    def has_ended(self) -> bool:
        return self.field("JobState") in ("COMPLETED", "FAILED", "CANCELLED", "TIMEOUT")

    def log(self) -> str:
        path = self.folder / "log"
        return path.read_text() if path.exists() else ""

    def logged_passes(self) -> list[int]:
        return [int(number) for number in re.findall(r"pass (\d+)[^:\n]*: auc", self.log())]

    def nodes(self) -> list[str]:
        return run("scontrol", "show", "hostnames", self.field("NodeList")).split()

    def await_requeue(self) -> None:
        wait_until("it is requeued", lambda: self.field("Restarts") == "1" or self.has_ended())

    def finish(self, state: str = "COMPLETED", status: int = 0, restarts: int = 0) -> None:
        (self.folder / "slow").unlink(missing_ok=True)
        wait_until("it has ended", self.has_ended)
        found = [self.field(name) for name in ("JobState", "ExitCode", "Restarts")]
        assert found == [state, f"{status}:0", str(restarts)], found

    def expect_nothing_trained_twice(self) -> None:
        assert self.logged_passes() == list(range(1, self.epochs + 1)), self.logged_passes()

    def expect_result_of_one_process(self, workers: int = 2) -> None:
        alone = ["--output=alone", f"--set=train.workers={workers}"]
        run(PSCTL, "train", "job.toml", *alone, cwd=self.folder)
        assert self.result("run") == self.result("alone")

    def result(self, name: str) -> tuple[dict[str, bytes], list[tuple[int, int, float]]]:
        model = self.folder / f"{name}-model"
        run(PSCTL, "export-model", self.folder / name, "--format=text", "--to", model)
        files = {path.name: path.read_bytes() for path in model.rglob("*") if path.is_file()}
        lines = map(json.loads, (self.folder / name / "metrics.jsonl").read_text().splitlines())
        metrics = [(line["pass"], line["examples"], line["auc"]) for line in lines]
        assert files and len(metrics) == self.epochs
        return files, metrics


def as_shipped() -> None:
    job = Job("as_shipped", epochs=3)
    job.submit()
    job.finish()
    assert len(job.nodes()) == 4
    job.expect_result_of_one_process(workers=4 * 14)


def bad_job() -> None:
    job = Job("bad_job", epochs=-1)
    job.submit(*SMALL)
    job.finish("FAILED", status=2)
    assert "train.epochs" in job.log()


def bad_row() -> None:
    job = Job("bad_row")
    with (job.folder / "rows.csv").open("a") as rows:
        rows.write("too,short\n")
    job.submit(*SMALL)
    job.finish("FAILED", status=1)
    assert "rows.csv:4002" in job.log()


def requeued() -> None:
    job = Job("requeued")
    job.start(save_seconds=KILL_WAIT // 4)
    run("scontrol", "requeue", job.id)
    job.finish(restarts=1)
    job.expect_nothing_trained_twice()
    job.expect_result_of_one_process()


def time_limit() -> None:
    job = Job("time_limit")
    job.start(save_seconds=KILL_WAIT + 5)
    # Slurm signals the script at its next look at the limits, and does not wait for the limit.
    run("scontrol", "update", f"JobId={job.id}", "TimeLimit=5")
    job.await_requeue()
    run("scontrol", "update", f"JobId={job.id}", "TimeLimit=60")
    job.finish(restarts=1)
    job.expect_nothing_trained_twice()
    job.expect_result_of_one_process()


def preempted() -> None:
    job = Job("preempted")
    job.start("--partition=low")
    run("sbatch", "--partition=high", "--nodes=2", "--exclusive", "--mem=1G", "--wrap=true")
    job.await_requeue()
    job.finish(restarts=1)
    assert job.field("PreemptTime") == "None"  # Or a later failure would be requeued too.
    job.expect_nothing_trained_twice()
    job.expect_result_of_one_process()


def cancelled() -> None:
    job = Job("cancelled")
    job.start(save_seconds=KILL_WAIT // 4)
    run("scancel", job.id)
    wait_until("it has ended", job.has_ended)
    assert (job.field("JobState"), job.field("Restarts")) == ("CANCELLED", "0")
    job.submit(*SMALL)
    job.finish()
    job.expect_nothing_trained_twice()
    job.expect_result_of_one_process()


def killed_task() -> None:
    job = Job("killed_task", every_passes=2)
    job.start()
    for node in job.nodes():
        job.await_passes(2)
        on_node = run("ip", "netns", "pids", node).split()
        trainers = run("pgrep", "--exact", "psctl").split()
        (trainer,) = (pid for pid in trainers if pid in on_node and is_in(pid, job.folder))
        os.kill(int(trainer), signal.SIGKILL)
    job.finish()
    assert "resuming from" in job.log()
    job.expect_result_of_one_process()


def is_in(pid: str, folder: Path) -> bool:
    return Path(f"/proc/{pid}/cwd").resolve() == folder


def lost_node() -> None:
    job = Job("lost_node", every_passes=2)
    # The other trainer gives up before Slurm has noticed, as it may with the defaults.
    with (job.folder / "job.toml").open("a") as settings:
        settings.write("cluster = { deadline_seconds = 15 }\n")
    job.start("--partition=fragile")
    job.await_passes(2)
    lost = job.nodes()[1]
    run("ip", "link", "delete", lost)
    subprocess.run(["kill", "-KILL", *run("ip", "netns", "pids", lost).split()])
    wait_until("the other gives up", lambda: "task 0: Exited with exit code 1" in job.log())
    job.await_requeue()
    job.finish(restarts=1)
    assert lost not in job.nodes() and "resuming from" in job.log()
    job.expect_result_of_one_process()


CASES = [as_shipped, bad_job, bad_row]
CASES += [requeued, time_limit, preempted, cancelled, killed_task, lost_node]


def passes(case: Callable[[], None]) -> bool:
    try:
        case()
    except AssertionError:
        logs = "".join(path.read_text() for path in HOME.glob(f"{case.__name__}/log"))
        print(f"{case.__name__}: FAILED\n{traceback.format_exc()}{logs}", flush=True)
        return False
    print(f"{case.__name__}: ok", flush=True)
    return True


def main() -> int:
    if "IN_NAMESPACES" not in os.environ:
        private = ["--net", "--uts", "--pid", "--mount-proc", "--kill-child"]
        # Slurm waits until a job's orphans have been reaped, which bash does as process 1.
        init = ["bash", "-c", 'IN_NAMESPACES=1 "$@"; exit', "init"]
        os.execvp("unshare", ["unshare", *private, *init, sys.executable, *sys.argv])
    by_name = {case.__name__: case for case in CASES}
    cases = [by_name[name] for name in sys.argv[2:] or by_name]
    good = False
    try:
        start_cluster(Path(sys.argv[1]).resolve())
        print(run("sinfo", "--version"), end="", flush=True)
        with ThreadPoolExecutor(len(cases)) as pool:
            good = all(list(pool.map(passes, cases)))
    finally:
        for name in () if good else ("slurmctld", "node1"):
            print((HOME / f"{name}.log").read_text())
    return 0 if good else 1


if __name__ == "__main__":
    sys.exit(main())
