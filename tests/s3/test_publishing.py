"""Exporting and publishing to S3, and serving from it."""

import itertools
import random
import re
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

from fixture import (
    HEADER,
    JOB,
    NEW_ROWS,
    ROWS,
    SOURCE,
    Background,
    S3Test,
    Server,
    csv_of,
    settings,
)
from store import wait_until

MODELS = "s3://bucket/models"


def split_name(number: int) -> str:
    return f"2026010{1 + number // 4}/{6 * (number % 4):02}00"


def version_name(number: int) -> str:
    """A run's first version is a base, and so is the last of each day."""
    return f"{number:08}-{'base' if number == 1 or number % 4 == 0 else 'delta'}"


class Publishing(S3Test):
    def put_splits(self, numbers: range) -> None:
        for number in numbers:
            self.put_both(f"logs/{split_name(number)}/part-0.csv", csv_of(1000 * number, 1000))
            self.put_both(f"logs/{split_name(number)}/_SUCCESS", b"")

    def online(self, run: str, days: int, *more: str) -> list[str]:
        return ["train", str(SOURCE / "configs/online/job.toml"), "--output", run] + settings(
            "data.train=s3://bucket/logs",
            f"publish.to={MODELS}",
            f"online.end_day=2026010{days}",
            "online.poll_seconds=0.1",
            "publish.gate=false",
            *more,
        )

    def stored_versions(self) -> list[str]:
        return sorted({name.split("/")[0] for name in self.stored_tree("models")})

    def expect_scores(self, served: list[float], model: str) -> None:
        printed = [float(line) for line in self.psctl("predict", model, NEW_ROWS).split()]
        for one, other in zip(served, printed, strict=True):
            self.assertAlmostEqual(one, other, delta=1e-8)

    def test_exports_are_the_same_as_on_a_disk(self) -> None:
        self.psctl("train", JOB, "--output", "run")
        for kind in ("native", "onnx", "text"):
            for to in (kind, f"s3://bucket/{kind}"):
                self.psctl("export-model", "run", "--format", kind, "--to", to)
            self.assertEqual(self.stored_tree(kind), self.local_tree(kind))
        self.psctl("export-model", "s3://bucket/native", "--to", "back")
        self.assertEqual(self.local_tree("back"), self.local_tree("native"))
        self.assertIn("keys", self.psctl("inspect", "s3://bucket/native"))
        self.put("taken/notes.txt", b"mine")
        message = self.psctl("export-model", "run", "--to", "s3://bucket/taken", status=2)
        self.assertIn("neither empty nor a model", message)
        notes = "s3://bucket/taken/notes.txt"
        self.assertIn("it is an object", self.psctl("export-model", "run", "--to", notes, status=1))
        self.assertIn("is a file", self.psctl("train", JOB, f"--set=publish.to={notes}", status=2))
        self.assertEqual(self.stored_tree("taken"), {"notes.txt": b"mine"})

    def test_a_served_export_is_replaced_whole_or_not_at_all(self) -> None:
        self.psctl("train", JOB, "--output", "old", *settings("train.max_passes=2"))
        # With a user for each row, the table is uploaded in several parts.
        rows = (row.replace(",u", f",{number}u", 1) for number, row in enumerate(ROWS))
        (self.folder / "users.csv").write_text("".join([HEADER, *rows]))
        large = settings("data.train=users.csv", "data.eval=[]", "tables.ids.dim=256")
        self.psctl("train", JOB, "--output", "new", *large)
        self.psctl("export-model", "old", "--to", MODELS)
        servers = [Server(self, MODELS), Server(self, MODELS, "--map")]
        before = servers[0].predict()
        self.expect_scores(before["scores"], "old")
        stored = self.stored_tree("models")

        self.proxy.fault = lambda method, path: "forbid" if "partNumber=2" in path else ""
        self.assertIn("ACCESS_DENIED", self.psctl("export-model", "new", "--to", MODELS, status=1))
        self.assertEqual(self.stored_tree("models"), stored)
        self.assertEqual(servers[1].predict(), before)

        self.proxy.fault = lambda method, path: ""
        self.psctl("export-model", "new", "--to", MODELS)
        for server in servers:
            wait_until("the new model", lambda each=server: each.predict() != before)
            self.expect_scores(server.predict()["scores"], "new")

    def test_no_version_is_lost_doubled_or_served_in_part_when_the_store_is_killed(self) -> None:
        self.follow_across_kills()

    def test_the_same_if_each_outage_outlasts_the_retries(self) -> None:
        self.environment["AWS_MAX_ATTEMPTS"] = "1"
        self.follow_across_kills()

    def follow_across_kills(self) -> None:
        self.put_splits(range(2))
        servers = [Server(self, MODELS), Server(self, MODELS, "--map")]
        trainer = Background(self, *self.online("run", 3, "online.grace_seconds=0"))
        trainer.await_log(f"published {MODELS}/00000002-delta")
        done = threading.Event()
        answers: dict[Server, list[tuple[int, list[float]]]] = {server: [] for server in servers}

        def ask(server: Server) -> None:
            while not done.wait(0.05):
                if answer := server.predict():
                    answers[server].append((int(answer["version"]), answer["scores"]))

        def await_answers(number: int) -> None:
            wait_until(
                f"answers from version {number}",
                lambda: all(each and each[-1][0] == number for each in answers.values()),
            )

        with ThreadPoolExecutor() as pool:
            asking = [pool.submit(ask, server) for server in servers]
            try:
                for splits, method, name in (
                    (range(2, 4), "PUT", "00000004-base/table"),
                    (range(4, 6), "GET", "20260102/0600/part-0.csv"),
                    (range(6, 8), "DELETE", "00000007-delta.incomplete"),
                    (range(8, 10), "GET", "00000010-delta/table"),
                ):
                    await_answers(splits.start)
                    self.kill_store_at(method, name, splits)
                self.put_splits(range(10, 12))
                self.assertEqual(trainer.process.wait(200), 0, trainer.log())
                await_answers(12)
            finally:
                done.set()
                for future in asking:
                    future.result()

        self.psctl(*self.online("undisturbed", 3, "data.train=logs", "publish.to=to"))
        self.assertEqual(self.stored_versions(), [version_name(i) for i in range(1, 13)])
        self.assertEqual(self.stored_tree("models"), self.local_tree("run/exports"))
        announced = re.findall(f"published {MODELS}/(.*)", trainer.log())
        self.assertEqual(announced, sorted(set(announced)))
        for server in servers:
            distinct = [answer for answer, _ in itertools.groupby(answers[server])]
            numbers = [number for number, _ in distinct]
            self.assertEqual(numbers, sorted(set(numbers)))
            for number, scores in distinct:
                self.expect_scores(scores, f"to/{version_name(number)}")
            self.expect_scores(server.predict()["scores"], "undisturbed/exports")
            self.assertNotIn("damaged", server.log())

    def kill_store_at(self, wanted_method: str, name: str, splits: range) -> None:
        """Adds the splits, kills the store at the first such request, and starts it again."""
        added, killed = threading.Event(), threading.Event()

        def fault(method: str, path: str) -> str:
            if method == wanted_method and name in path and not killed.is_set():
                added.wait()
                self.store.kill()
                killed.set()
            return ""

        self.proxy.fault = fault
        self.put_splits(splits)
        added.set()
        wait_until(f"{wanted_method} {name}", killed.is_set)
        self.proxy.fault = lambda method, path: ""
        seen = len(self.proxy.requests)
        wait_until("requests in the outage", lambda: len(self.proxy.requests) > seen + 12)
        self.store.start()

    def test_a_split_that_the_store_withholds_is_never_given_up(self) -> None:
        self.put_splits(range(4))
        self.proxy.fault = lambda method, path: "forbid" if "0600/part-0" in path else ""
        trainer = Background(self, *self.online("run", 1, "online.grace_seconds=0"))
        trainer.await_log("trying again until it can be read")
        wait_until("retries", lambda: sum("0600/part" in x for _, x in self.proxy.requests) > 4)
        self.proxy.fault = lambda method, path: ""
        trainer.await_log("trained: passes 4  examples 4000")

    def test_versions_wait_for_the_store_and_are_then_pruned_around_pins(self) -> None:
        self.put_splits(range(12))
        command = self.online("run", 2, "publish.keep=1")
        self.proxy.fault = lambda method, path: "forbid" if "00000003-delta/net" in path else ""
        self.assertIn("the same command copies", self.psctl(*command, status=1))
        self.assertIn("00000003-delta.incomplete", self.stored_versions())
        pinned = Server(self, MODELS, "--pin", "2")
        following = Server(self, MODELS)
        self.assertEqual(following.predict()["version"], "2")

        chance = random.Random(2)
        self.proxy.fault = lambda method, path: chance.choice(["busy", "cut", "drop"] + 9 * [""])
        log = Background(self, *command)
        self.assertEqual(log.process.wait(200), 0, log.log())
        announced = re.findall(f"published {MODELS}/(.*)", log.log())
        self.assertEqual(announced, [version_name(i) for i in range(3, 9)])
        kept = [name for name in self.stored_versions() if not name.endswith(".lease")]
        self.assertEqual(kept, ["00000001-base", "00000002-delta", "00000008-base"])
        following.await_log("serving version 8,")
        self.assertEqual(pinned.predict()["version"], "2")

        self.assertIn(f"published {MODELS}/00000009-base", self.psctl("rewind", "run", "--to", "6"))
        following.await_log("serving version 9, of pass 6")
        self.proxy.fault = lambda method, path: "busy"
        following.await_log("requests to S3 fail")
        self.assertEqual(following.predict()["version"], "9")
        following.process.send_signal(signal.SIGTERM)
        self.assertEqual(following.process.wait(30), 0)
