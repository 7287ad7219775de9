"""Makes BUILD/psctl-*.whl of whatever `cmake --install BUILD` gives. Run `./setup.sh wheel`.

The installed tree goes inside the package psctl, and auditwheel adds the libraries that it needs.
"""

import json
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from wheel_backend import prepare_metadata_for_build_wheel

# Ranks must use the MPI of the launcher, and the CUDA libraries that fit the machine's driver.
LEFT_TO_THE_MACHINE = ("libmpi.so.*", "libcublas.so.*", "libnccl.so.*")

# Debian's packages whose code is compiled into psctl, where auditwheel cannot see it.
COMPILED_IN = (
    "libcli11-dev",
    "libfast-float-dev",
    "libjs-chart.js",
    "libonnx-dev",
    "libxxhash-dev",
    "nlohmann-json3-dev",
)


def run(*command: str | Path) -> None:
    """Shows the output only of a command that fails. auditwheel looks for patchelf on the PATH."""
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    result = subprocess.run(
        command, env=os.environ | {"PATH": path}, capture_output=True, text=True, errors="replace"
    )
    if result.returncode != 0:
        sys.exit(f"{result.stdout}{result.stderr}{command[0]} failed")


def lay_out(build: Path, contents: Path) -> None:
    tree = contents / "psctl"
    run("cmake", "--install", build, "--prefix", tree, "--strip")
    shutil.copytree(tree / "lib/python3/dist-packages", contents, dirs_exist_ok=True)
    shutil.rmtree(tree / "lib/python3")
    shutil.copy(Path(__file__).with_name("_psctl_command.py"), contents)
    tag = f"py3-none-linux_{platform.machine()}"
    info = contents / prepare_metadata_for_build_wheel(str(contents))
    (info / "WHEEL").write_text(
        f"Wheel-Version: 1.0\nGenerator: psctl\nRoot-Is-Purelib: false\nTag: {tag}\n"
    )


def add_licences(info: Path) -> None:
    """Copies the notice of each package in auditwheel's list, and the licences that those cite."""
    bill = json.loads((info / "sboms/auditwheel.cdx.json").read_text())
    bundled = {part["name"] for part in bill["components"] if part["purl"].startswith("pkg:deb/")}
    licences = info / "licenses"
    licences.mkdir()
    for package in sorted(bundled.union(COMPILED_IN)):
        notice = Path("/usr/share/doc", package, "copyright").read_bytes()
        (licences / f"{package}.txt").write_bytes(notice)
        for name in re.findall(rb"/usr/share/common-licenses/([\w.-]*\w)", notice):
            cited = Path("/usr/share/common-licenses", name.decode())
            if cited.exists():
                shutil.copy(cited, licences)


def main() -> None:
    build = Path(sys.argv[1])
    for old in build.glob("psctl-*.whl"):
        old.unlink()
    with tempfile.TemporaryDirectory(dir=build) as directory:
        work = Path(directory).resolve()
        lay_out(build, work / "plain")
        run("wheel", "pack", work / "plain", "--dest-dir", work)
        (plain,) = work.glob("*.whl")
        excluded = [f"--exclude={name}" for name in LEFT_TO_THE_MACHINE]
        run("auditwheel", "repair", "-z", "0", *excluded, "-w", work / "repaired", plain)
        (repaired,) = work.glob("repaired/*.whl")
        run("wheel", "unpack", repaired, "--dest", work / "whole")
        (info,) = work.glob("whole/*/*.dist-info")
        if shutil.which("dpkg"):
            add_licences(info)
        run("wheel", "pack", info.parent, "--dest-dir", build)
    print(*build.glob("psctl-*.whl"))


if __name__ == "__main__":
    main()
