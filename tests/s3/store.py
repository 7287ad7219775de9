"""A MinIO server on loopback, and a proxy that makes it answer as a store in trouble does."""

import http.client
import http.server
import os
import socket
import subprocess
import threading
import time
import urllib.error
import urllib.request
from collections.abc import Callable
from pathlib import Path

USER = "psctl-test"
PASSWORD = "only-for-loopback"


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def wait_until(what: str, condition: Callable[[], object], seconds: float = 120) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited in vain for {what}")
        time.sleep(0.02)


def sdk_environment(endpoint: str) -> dict[str, str]:
    """Keeps the AWS SDK to the endpoint, whatever this machine's own settings are."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("AWS_") and not name.lower().endswith("_proxy")
    }
    return kept | {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ACCESS_KEY_ID": USER,
        "AWS_SECRET_ACCESS_KEY": PASSWORD,
        "AWS_REGION": "us-east-1",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    }


class Store:
    """With a certificate and key in folder/certificates, it speaks only HTTPS."""

    def __init__(self, program: Path, folder: Path) -> None:
        self.program = program
        self.folder = folder
        self.port = free_port()
        self.scheme = "https" if (folder / "certificates/public.crt").exists() else "http"
        self.endpoint = f"{self.scheme}://127.0.0.1:{self.port}"
        folder.mkdir(exist_ok=True)
        self.start()

    def start(self) -> None:
        environment = {
            "HOME": str(self.folder),
            "MINIO_ROOT_USER": USER,
            "MINIO_ROOT_PASSWORD": PASSWORD,
            "MINIO_BROWSER": "off",
            "MINIO_UPDATE": "off",
        }
        arguments = ["server", "objects", "--certs-dir", "certificates"]
        with open(self.folder / "log", "a") as log:
            self.process = subprocess.Popen(
                [self.program, *arguments, "--address", f"127.0.0.1:{self.port}"],
                cwd=self.folder,
                env=environment,
                stdout=log,
                stderr=log,
            )
        wait_until("MinIO to start", self.is_ready)

    def is_ready(self) -> bool:
        assert self.process.poll() is None, (self.folder / "log").read_text()
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with opener.open(f"http://127.0.0.1:{self.port}/minio/health/cluster", timeout=5):
                return True
        except urllib.error.HTTPError as refusal:
            return self.scheme == "https" and refusal.code == 400
        except OSError:
            return False

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()


class Proxy(http.server.ThreadingHTTPServer):
    """Passes requests to a store. `fault` gets each one's method and path, and returns what to do:

    "busy" refuses it, "forbid" denies access, "drop" closes the connection without passing it on,
    "cut" passes it on and sends only half of the reply, and "" passes it on.
    """

    def __init__(self, store: Store) -> None:
        super().__init__(("127.0.0.1", 0), Relay)
        self.store = store
        self.endpoint = f"http://127.0.0.1:{self.server_address[1]}"
        self.fault: Callable[[str, str], str] = lambda method, path: ""
        self.requests: list[tuple[str, str]] = []
        self.reply_bytes = 0
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def handle_error(self, request: object, client_address: object) -> None:
        """A store that was killed, or a client that was, just ends the connection."""


class Relay(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Proxy

    def reply(self, status: int, headers: list[tuple[str, str]], body: bytes) -> None:
        self.send_response_only(status)
        for name, value in headers:
            self.send_header(name, value)
        self.end_headers()
        self.server.reply_bytes += len(body)
        self.wfile.write(body)

    def refuse(self, status: int, code: str) -> None:
        body = f"<Error><Code>{code}</Code><Message>{code}</Message></Error>".encode()
        length = [("Content-Length", str(len(body)))]
        self.reply(status, length, b"" if self.command == "HEAD" else body)

    def read_body(self) -> bytes:
        """Returns it with its framing, which the request's signature covers."""
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        pieces = []
        while True:
            line = self.rfile.readline()
            pieces += [line, self.rfile.read(int(line, 16) + 2)]
            if int(line, 16) == 0:
                return b"".join(pieces)

    def relay(self) -> None:
        body = self.read_body()
        self.server.requests.append((self.command, self.path))
        fault = self.server.fault(self.command, self.path)
        self.close_connection = fault in ("drop", "cut")
        if fault == "busy":
            return self.refuse(503, "SlowDown")
        if fault == "forbid":
            return self.refuse(403, "AccessDenied")
        if fault == "drop":
            return None
        store = http.client.HTTPConnection("127.0.0.1", self.server.store.port)
        try:
            store.request(self.command, self.path, body, dict(self.headers))
            answer = store.getresponse()
            content = answer.read()
        finally:
            store.close()
        if fault == "cut" and not content:
            return None
        headers = [each for each in answer.getheaders() if each[0] != "Transfer-Encoding"]
        if answer.getheader("Content-Length") is None and self.command != "HEAD":
            headers.append(("Content-Length", str(len(content))))
        return self.reply(
            answer.status, headers, content[: len(content) // 2] if fault == "cut" else content
        )

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay

    def log_message(self, format: str, *args: object) -> None:
        pass
