"""Reading data from S3."""

import gzip
import io
import random
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

from fixture import HEADER, JOB, MINIO, ROWS, Background, S3Test, csv_of, settings
from store import PASSWORD, Store, sdk_environment

import pyarrow.csv  # isort: skip
import pyarrow.parquet  # isort: skip


def parquet_of(text: bytes, **options: object) -> bytes:
    file = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.csv.read_csv(io.BytesIO(text)), file, **options)
    return file.getvalue()


class Reading(S3Test):
    def check(self, data: str, status: int = 0) -> str:
        arguments = settings(f"data.train={data}", "data.eval=[]")
        return self.psctl("check", JOB, *arguments, status=status)

    def test_objects_train_the_same_model_as_files(self) -> None:
        self.put_both("logs/day=1/a b+é.csv", csv_of(0, 3000))
        self.put_both("logs/day=1/b.csv.gz", gzip.compress(csv_of(3000, 3000)))
        self.put_both("logs/day=2/c.parquet", parquet_of(csv_of(6000, 6000), row_group_size=2500))
        for stray in ("_SUCCESS", "day=1/d.csv.tmp", "day=1_$folder$", "day=2/.c.parquet.crc"):
            self.put_both(f"logs/{stray}", b'not, "a row')
        self.objects.create_dir("bucket/logs/day=3")
        expected = self.scores_after_training("local", "logs")
        for number, url in enumerate(("s3://bucket/logs/", "s3://bucket/l*/day=[12]/*")):
            self.assertEqual(self.scores_after_training(f"remote{number}", url), expected)

        for command in ("predict", "eval"):
            self.assertEqual(
                self.psctl(command, "local", "s3://bucket/logs"),
                self.psctl(command, "local", "logs"),
            )
        self.psctl("init", "s3://bucket/logs/day=1", "--label", "clicked", "--to", "job.toml")
        self.assertIn('"s3://bucket/logs/day=1"', (self.folder / "job.toml").read_text())
        self.assertIn("examples", self.psctl("train", "job.toml"))

    def test_a_long_listing_is_paged_and_needs_no_request_for_each_object(self) -> None:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda i: self.put(f"many/{i:04}.csv", csv_of(i, 1)), range(1100)))
        self.assertIn("train: 110 rows, files 110,", self.check("s3://bucket/many/*9.csv"))
        self.assertTrue(any("continuation-token" in path for _, path in self.proxy.requests))
        self.assertFalse(any(path.endswith("8.csv") for _, path in self.proxy.requests))

    def test_large_objects_are_fetched_once_in_few_requests(self) -> None:
        text = (HEADER + "".join(ROWS) * 20).encode()
        plain = {"compression": "none", "use_dictionary": False, "data_page_size": 8192}
        for key, content in (("big.csv", text), ("big.parquet", parquet_of(text, **plain))):
            self.put_both(key, content)
            self.proxy.requests.clear()
            self.proxy.reply_bytes = 0
            self.assertEqual(self.check(f"s3://bucket/{key}"), self.check(key))
            self.assertGreater(len(content), 12 << 20)
            self.assertLess(self.proxy.reply_bytes, 1.6 * len(content))
            self.assertLess(sum(method == "GET" for method, _ in self.proxy.requests), 70)

    def test_passing_faults_change_nothing(self) -> None:
        self.put_both("logs/a.csv", csv_of(0, 15000))
        self.put_both("logs/b.parquet", parquet_of(csv_of(15000, 5000), row_group_size=2000))
        chance = random.Random(1)
        self.proxy.fault = lambda method, path: chance.choice(["busy", "drop", "cut", "", "", ""])
        self.assertEqual(
            self.scores_after_training("remote", "s3://bucket/logs"),
            self.scores_after_training("local", "logs"),
        )

    def test_an_object_that_is_replaced_meanwhile_is_an_error(self) -> None:
        self.put("a.csv", csv_of(0, 20000))
        self.scores_after_training("run", "s3://bucket/a.csv")
        self.proxy.requests.clear()

        def replace_before_second_read(method: str, path: str) -> str:
            if method == "GET" and self.proxy.requests.count((method, path)) == 2:
                self.put("a.csv", "".join([HEADER, *reversed(ROWS)]).encode())
            return ""

        self.proxy.fault = replace_before_second_read
        message = self.psctl("predict", "run", "s3://bucket/a.csv", status=1)
        self.assertIn("s3://bucket/a.csv: the file was changed", message)

    def test_mistakes_are_named(self) -> None:
        self.put("a.csv", csv_of(0, 10))
        self.assertIn('no file matches "s3://bucket/b*"', self.check("s3://bucket/b*", 2))
        self.assertIn("NO_SUCH_BUCKET", self.check("s3://other/*", 1))
        self.assertIn("data.command", self.check("gs://bucket/a.csv", 2))
        self.assertIn("two slashes", self.check("s3://bucket//a.csv", 2))
        message = self.psctl("init", "s3://me:hunter2@bucket/a.csv", "--label", "x", status=2)
        self.assertIn("AWS_ACCESS_KEY_ID", message)
        self.assertNotIn("hunter2", message)
        self.assertIn("mounted", self.psctl("train", JOB, "--output", "s3://bucket/run", status=2))
        self.assertEqual(self.stored_tree("run"), {})

        self.environment["AWS_SECRET_ACCESS_KEY"] = PASSWORD + "x"
        self.assertRegex(self.check("s3://bucket/a.csv", 1), "s3://bucket/a.csv: .*ACCESS_DENIED")
        self.environment = sdk_environment(self.store.endpoint) | {"AWS_MAX_ATTEMPTS": "2"}
        self.store.kill()
        self.assertRegex(self.check("s3://bucket/a.csv", 1), "s3://bucket/a.csv: .*NETWORK")

    def test_a_stop_ends_the_retries(self) -> None:
        self.proxy.fault = lambda method, path: "busy"
        trainer = Background(self, "train", JOB, *settings("data.train=s3://bucket/a.csv"))
        trainer.await_log("requests to S3 fail")
        trainer.process.send_signal(signal.SIGTERM)
        trainer.await_log("stopped")
        self.assertEqual(trainer.process.wait(), 1)

    def test_a_certificate_must_be_trusted(self) -> None:
        self.put("a.csv", csv_of(0, 10))
        self.store.kill()
        folder = self.store.folder / "certificates"
        folder.mkdir(exist_ok=True)
        subprocess.run(
            "openssl req -x509 -newkey rsa:2048 -nodes -keyout private.key -out public.crt "
            "-subj /CN=store -addext subjectAltName=IP:127.0.0.1".split(),
            cwd=folder,
            check=True,
            capture_output=True,
        )
        secure = Store(MINIO, self.store.folder)
        self.addCleanup(secure.kill)
        self.environment = sdk_environment(secure.endpoint) | {"AWS_MAX_ATTEMPTS": "1"}
        self.assertIn("certificate", self.check("s3://bucket/a.csv", 1))
        self.environment |= {"AWS_CA_BUNDLE": str(folder / "public.crt"), "AWS_MAX_ATTEMPTS": "20"}
        self.assertIn("train: 10 rows", self.check("s3://bucket/a.csv"))
