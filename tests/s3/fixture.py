"""What the S3 tests share. CTest gives them the build tree in PSCTL_BUILD_DIR."""

import gzip
import json
import os
import subprocess
import tempfile
import unittest
import urllib.error
import urllib.request
from pathlib import Path
from typing import Any

from store import PASSWORD, USER, Proxy, Store, free_port, sdk_environment, wait_until

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"  # The SDK reads it when it is imported.
import pyarrow.fs  # noqa: E402

SOURCE = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("PSCTL_BUILD_DIR", SOURCE / "build"))
MINIO = SOURCE / "build/minio/bin/minio"
JOB = str(SOURCE / "configs/two-phase.toml")
NEW_ROWS = str(SOURCE / "data/sample-new.csv")
HEADER, *ROWS = (
    gzip.decompress((SOURCE / "data/sample-train.csv.gz").read_bytes()).decode().splitlines(True)
)


def csv_of(first: int, count: int) -> bytes:
    return "".join([HEADER, *ROWS[first : first + count]]).encode()


def settings(*assignments: str) -> list[str]:
    return [f"--set={each}" for each in assignments]


class Background:
    """A psctl that runs while the test goes on."""

    def __init__(self, test: "S3Test", *arguments: str) -> None:
        descriptor, name = tempfile.mkstemp(dir=test.folder, suffix=".log")
        self.log_path = Path(name)
        self.process = subprocess.Popen(
            [BUILD / "psctl", *arguments],
            cwd=test.folder,
            env=test.environment,
            stdout=descriptor,
            stderr=descriptor,
        )
        os.close(descriptor)
        test.addCleanup(self.kill)

    def log(self) -> str:
        return self.log_path.read_text()

    def await_log(self, text: str) -> None:
        wait_until(text, lambda: self.process.poll() is not None or text in self.log())
        assert text in self.log(), self.log()

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()


class Server(Background):
    def __init__(self, test: "S3Test", model: str, *more: str) -> None:
        self.address = f"127.0.0.1:{free_port()}"
        super().__init__(test, "serve", "--model", model, "--listen", self.address, *more)
        self.await_log("listening on")

    def predict(self) -> Any:
        """Scores NEW_ROWS. Returns None while the server has no model."""
        header, *lines = (line.split(",") for line in Path(NEW_ROWS).read_text().splitlines())
        body = json.dumps({"rows": [dict(zip(header, line, strict=True)) for line in lines]})
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        had_model = "serving version" in self.log()
        try:
            with opener.open(f"http://{self.address}/predict", body.encode()) as reply:
                return json.load(reply)
        except urllib.error.HTTPError as refusal:
            assert refusal.code == 503 and not had_model, refusal.read()
            return None


class S3Test(unittest.TestCase):
    """Each test has a store of its own with the bucket "bucket", which psctl reaches by a proxy."""

    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.store = Store(MINIO, self.folder / "store")
        self.addCleanup(self.store.kill)
        self.proxy = Proxy(self.store)
        self.addCleanup(self.proxy.server_close)
        self.addCleanup(self.proxy.shutdown)
        self.environment = sdk_environment(self.proxy.endpoint)
        self.objects = pyarrow.fs.S3FileSystem(
            access_key=USER,
            secret_key=PASSWORD,
            region="us-east-1",
            endpoint_override=self.store.endpoint,
            allow_bucket_creation=True,
            allow_delayed_open=True,
        )
        self.objects.create_dir("bucket")

    def put(self, key: str, content: bytes) -> None:
        with self.objects.open_output_stream(f"bucket/{key}", compression=None) as stream:
            stream.write(content)

    def put_both(self, key: str, content: bytes) -> None:
        """Writes an object, and a local file with the same name."""
        self.put(key, content)
        (self.folder / key).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / key).write_bytes(content)

    def stored_tree(self, prefix: str) -> dict[str, bytes]:
        tree = {}
        selector = pyarrow.fs.FileSelector(f"bucket/{prefix}", True, recursive=True)
        for info in self.objects.get_file_info(selector):
            if info.is_file:
                with self.objects.open_input_file(info.path) as file:
                    tree[info.path.removeprefix(f"bucket/{prefix}/")] = file.read()
        return tree

    def local_tree(self, folder: str) -> dict[str, bytes]:
        top = self.folder / folder
        files = (path for path in top.rglob("*") if path.is_file())
        return {str(path.relative_to(top)): path.read_bytes() for path in files}

    def psctl(self, *arguments: str, status: int = 0) -> str:
        """Returns the standard output, or the standard error if a failure is expected."""
        done = subprocess.run(
            [BUILD / "psctl", *arguments],
            cwd=self.folder,
            env=self.environment,
            capture_output=True,
            text=True,
            timeout=300,
        )
        self.assertEqual(done.returncode, status, done.stderr)
        return done.stdout if status == 0 else done.stderr

    def scores_after_training(self, run: str, data: str) -> str:
        self.psctl("train", JOB, "--output", run, *settings(f"data.train={data}", "data.eval=[]"))
        return self.psctl("predict", run, NEW_ROWS)
