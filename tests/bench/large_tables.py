"""Measures what large tables cost: deltas, pauses for saves, and tables on disk."""

import argparse
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from watched import BUILD, PSCTL, Watched, sync_disks

JOB = Path(__file__).resolve().parent / "large-table.toml"
ID_COLUMNS = 26
ENDLESS_TAIL = 10**10
MB = 1e6
# Id 1 is the most frequent in every column, so every split changes this row's score.
ROW = {f"I{i}": 1 for i in range(1, 14)} | {f"C{i + 1}": 1 for i in range(ID_COLUMNS)}
REQUEST = json.dumps({"rows": [ROW]})


def generate(path: Path, tool: str, *arguments: int) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w") as file:
        subprocess.run([BUILD / "tests" / tool, *map(str, arguments)], stdout=file, check=True)
    return path


def train(run: Path, *settings: str) -> list[str | Path]:
    return ["train", JOB, "--output", run, *(word for each in settings for word in ("--set", each))]


def psctl(*arguments: str | Path) -> str:
    return subprocess.run([PSCTL, *arguments], capture_output=True, text=True, check=True).stdout


def count_keys(run: Path) -> int:
    return int(json.loads(psctl("inspect", run, "--json", "--quick"))["tables"]["ids"]["keys"])


def filled_run(folder: Path, keys: int) -> Path:
    """A run whose table has about that many keys."""
    run = folder / f"filled-{keys}"
    if not run.exists():
        rows = generate(folder / "fill.tsv", "long_tail", keys // ID_COLUMNS)
        psctl(*train(run, f"data.train={rows}", "checkpoint.keep=1"))
        rows.unlink()
    return run


class OnlineRun:
    """An online job on a table of that many keys, which is fed splits of 1,000 rows."""

    def __init__(self, folder: Path, keys: int, *settings: str) -> None:
        self.keys = keys
        self.logs, self.run = folder / f"logs-{keys}", folder / f"online-{keys}"
        self.splits = 0
        origin = filled_run(folder, keys)
        self.logs.mkdir()
        settings += (f"data.train={self.logs}", f"train.init_from={origin}", "publish.gate=false")
        settings += ("online.split_minutes=4", "online.start_day=20260101")
        self.job = Watched(folder / f"log-{keys}", *train(self.run, *settings))

    def write_split(self) -> Path:
        """Returns the marker that would complete the split."""
        hour, minute = divmod(4 * self.splits, 60)
        self.splits += 1
        rows = self.logs / f"20260101/{hour:02}{minute:02}/part.tsv"
        generate(rows, "long_tail", self.keys // ID_COLUMNS, 1000, self.splits)
        return rows.with_name("_SUCCESS")

    def step(self) -> tuple[float, int]:
        """Returns the processor's seconds and the bytes written for one pass and its version."""
        marker = self.write_split()
        seconds, written = self.job.processor_seconds(), self.job.written_bytes()
        marker.touch()
        version = self.run / f"exports/{self.splits:08}-{'base' if self.splits == 1 else 'delta'}"
        self.job.wait_until(version.exists)
        time.sleep(0.05)  # Old checkpoints are removed after that.
        return self.job.processor_seconds() - seconds, self.job.written_bytes() - written

    def remove(self) -> None:
        shutil.rmtree(self.run)
        shutil.rmtree(self.logs)


def measure_deltas(folder: Path) -> None:
    runs = [OnlineRun(folder, keys, "online.poll_seconds=0.05") for keys in (10**6, 10**7)]
    with runs[0].job, runs[1].job:
        rounds = [[run.step() for run in runs] for _ in range(289)][1:]
    means = []
    for index, run in enumerate(runs):
        seconds = [each[index][0] for each in rounds]
        written = [each[index][1] / MB for each in rounds]
        means.append(statistics.mean(seconds))
        first, last = statistics.mean(seconds[:24]), statistics.mean(seconds[-24:])
        print(
            f"{run.keys} keys: a pass takes {1000 * means[-1]:.1f} ms, and writes "
            f"{statistics.mean(written):.1f} MB; {sum(size > 10 for size in written)} of 288 write "
            f"over 10 MB, up to {max(written):.0f}; the last 24 take {last / first:.2f} times the "
            "first 24"
        )
        run.remove()
    print(f"ten times the keys take {means[1] / means[0]:.2f} times the processor time")


def measure_freshness(folder: Path) -> None:
    run = OnlineRun(folder, 2 * 10**7)
    with run.job:
        run.step()
        with Watched(
            folder / "server", "serve", "--model", run.run, port_flag="--listen"
        ) as server:

            def scores() -> object:
                return json.loads(server.ask("/predict", REQUEST) or "{}").get("scores")

            server.wait_until(scores)
            delays = []
            for split in range(20):
                before, marker = scores(), run.write_split()
                time.sleep(split / 20)  # To meet the trainer's polling at any point.
                started = time.perf_counter()
                marker.touch()
                while scores() == before:
                    time.sleep(0.01)
                delays.append(time.perf_counter() - started)
    print(f"marker to scores: median {statistics.median(delays):.2f} s, most {max(delays):.2f}")
    run.remove()


def measure_pauses(folder: Path) -> None:
    keys = 2 * 10**7
    rows = generate(folder / "draws.tsv", "long_tail", keys // ID_COLUMNS, 2_000_000, 1)
    common = (f"data.train={rows}", f"train.init_from={filled_run(folder, keys)}", "train.epochs=9")
    cases = {
        "no saves": ("checkpoint.every_passes=0",),
        "default saves": (),
        "a day's end with its base": ("train.passes_per_day=20", "publish.every_passes=0"),
    }
    for name, settings in cases.items():
        gate = ("publish.gate=false",) if "day" in name else ()
        sync_disks()
        with Watched(folder / "log", *train(folder / "run", *common, *settings, *gate)) as job:
            job.wait_for_metric("psctl_trainer_passes", 1)
            before = peak = job.memory()
            longest, pushed, since = 0.0, 0.0, time.perf_counter()
            while (metrics := job.metrics())["psctl_trainer_passes"] < 39:
                now = time.perf_counter()
                longest, peak = max(longest, now - since), max(peak, job.memory())
                if metrics["psctl_server_pushed_keys_total"] != pushed:
                    pushed, since = metrics["psctl_server_pushed_keys_total"], now
                time.sleep(0.01)
            stop = job.stop()
        print(
            f"{name}: the longest time without a push is {1000 * longest:.0f} ms, memory rises by "
            f"{peak / before - 1:.1%}, and SIGTERM takes {stop:.1f} s"
        )
        shutil.rmtree(folder / "run")
    rows.unlink()


def run_to_end(job: Watched) -> tuple[float, int]:
    """Returns the seconds and the peak memory."""
    started, peak = time.perf_counter(), 0
    while job.running():
        peak = max(peak, job.memory("VmHWM"))
        time.sleep(0.05)
    if job.process.returncode != 0:
        raise RuntimeError(job.log.read_text()[-2000:])
    return time.perf_counter() - started, peak


def measure_disk(folder: Path, repeats: int) -> None:
    cases = {
        "a click log": (["clicklog", "8000000", "1"], "[64, 32]"),
        "an endless tail": (["long_tail", str(ENDLESS_TAIL), "1200000", "1"], "[64, 32]"),
        "a click log, wide net": (["clicklog", "2000000", "1"], "[400, 400, 400]"),
    }
    for name, ((tool, *arguments), hidden) in cases.items():
        rows = generate(folder / "rows.tsv", tool, *map(int, arguments))
        settings = (f"data.train={rows}", f"phases.train.model.hidden={hidden}")
        cache_mib, ratios, peaks = 0, [], []
        for _ in range(repeats):
            seconds = []
            for on_disk in (False, True):
                cache = [f"tables.ids.cache_mib={cache_mib}"] if on_disk else []
                sync_disks()
                with Watched(folder / "log", *train(folder / "run", *settings, *cache)) as job:
                    elapsed, peak = run_to_end(job)
                keys = count_keys(folder / "run")
                cache_mib = round(keys * 91 / 10 / 2**20)  # A row takes 91 bytes in memory.
                seconds.append(elapsed)
                peaks.append(peak)
                shutil.rmtree(folder / "run")
            ratios.append(seconds[0] / seconds[1])
        print(
            f"{name}, {keys} keys, a cache of {cache_mib} MiB: {statistics.median(ratios):.2f} "
            f"times the speed in memory ({seconds[0]:.1f} s), with {max(peaks[1::2]) >> 20} MiB "
            f"against {max(peaks[::2]) >> 20}"
        )
        rows.unlink()


def measure_huge(folder: Path) -> None:
    """It needs 70 GB of disk. Give it a memory limit of 4 GiB, or the page cache helps."""
    rows = generate(folder / "rows.tsv", "long_tail", ENDLESS_TAIL, 18_000_000, 1)
    run, model = folder / "run", folder / "model"
    command = train(run, f"data.train={rows}", "tables.ids.cache_mib=1792", "checkpoint.keep=1")
    for ending, keys in (("SIGKILL", 6e7), ("SIGTERM", 1.7e8), ("the end", 0)):
        started = time.perf_counter()
        with Watched(folder / "log", *command) as job:
            job.wait_for_metric("psctl_server_pushed_keys_total", 1)
            loading = time.perf_counter() - started
            job.wait_for_metric("psctl_server_rows", keys)
            peak = job.memory("VmHWM") if keys else run_to_end(job)[1]
            training = time.perf_counter() - started - loading
            stopping = job.stop() if ending == "SIGTERM" else 0
        print(
            f"loading {loading:.0f} s, training {training:.0f} s until {ending}, stopping "
            f"{stopping:.0f} s, with {peak >> 20} MiB; {count_keys(run)} keys are saved"
        )
    rows.unlink()
    started = time.perf_counter()
    timed = [
        "/usr/bin/time",
        "--format=%M",
        str(PSCTL),
        "export-model",
        str(run),
        "--to",
        str(model),
    ]
    report = subprocess.run(timed, capture_output=True, text=True, check=True)
    mib = int(report.stderr.split()[-1]) >> 10
    print(f"{report.stdout.strip()}, in {time.perf_counter() - started:.0f} s, with {mib} MiB")
    started = time.perf_counter()
    with Watched(
        folder / "log", "serve", "--model", model, "--map", port_flag="--listen"
    ) as server:
        server.wait_until(lambda: server.ask("/predict", REQUEST), 0.01)
        print(
            f"the first answer comes after {time.perf_counter() - started:.1f} s, with "
            f"{server.memory('RssAnon') >> 20} MiB: {server.ask('/predict', REQUEST).strip()}"
        )


def main() -> None:
    usual = ["deltas", "freshness", "pauses", "disk", "stores", "mapping"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=[*usual, "huge"], default=usual)
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=BUILD) as name:
        folder = Path(name)
        if "deltas" in args.only:
            measure_deltas(folder)
        if "freshness" in args.only:
            measure_freshness(folder)
        if "pauses" in args.only:
            measure_pauses(folder)
        if "disk" in args.only:
            measure_disk(folder, args.repeats)
        if "stores" in args.only:
            subprocess.run([BUILD / "tests/bench_row_stores", folder], check=True)
        if "mapping" in args.only:
            script, keys = JOB.with_name("mapping.py"), "--keys=20000000"
            subprocess.run([sys.executable, script, BUILD, keys, "--folder", folder], check=True)
        if "huge" in args.only:
            measure_huge(folder)


if __name__ == "__main__":
    main()
