"""The build backend that pip calls (PEP 517). The wheel is the one that setup.sh makes."""

import os
import re
import shutil
import subprocess
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]


def _version() -> str:
    return str(
        re.findall(r"project\(psctl VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[0]
    )


def _metadata() -> str:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    fields = [
        ("Metadata-Version", "2.1"),
        ("Name", project["name"]),
        ("Version", _version()),
        ("Summary", project["description"]),
        ("Requires-Python", project["requires-python"]),
        *(("Requires-Dist", each) for each in project["dependencies"]),
        ("Description-Content-Type", "text/markdown"),
    ]
    header = "".join(f"{name}: {value}\n" for name, value in fields)
    return f"{header}\n{(ROOT / project['readme']).read_text()}"


def prepare_metadata_for_build_wheel(
    metadata_directory: str, config_settings: object = None
) -> str:
    folder = Path(metadata_directory, f"psctl-{_version()}.dist-info")
    folder.mkdir()
    (folder / "METADATA").write_text(_metadata())
    (folder / "entry_points.txt").write_text("[console_scripts]\npsctl = _psctl_command:main\n")
    return folder.name


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: str | None = None
) -> str:
    # pip isolates a build through these variables, which would break setup.sh's own environments.
    isolating = ("PYTHONPATH", "PYTHONNOUSERSITE")
    environment = {name: value for name, value in os.environ.items() if name not in isolating}
    # pip hides the output, so nobody would see sudo ask for a password.
    environment["PSCTL_SUDO"] = "no"
    status = subprocess.run([ROOT / "setup.sh", "wheel"], env=environment).returncode
    if status != 0:
        raise SystemExit(status)
    (wheel,) = ROOT.glob("build/psctl-*.whl")
    return Path(shutil.copy(wheel, wheel_directory)).name


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    """Packs the last commit."""
    stem = f"psctl-{_version()}"
    archive = Path(sdist_directory, f"{stem}.tar.gz").resolve()
    metadata = f"--add-virtual-file={stem}/PKG-INFO:{_metadata()}"
    command = ["git", "archive", f"--prefix={stem}/", metadata, f"--output={archive}", "HEAD"]
    subprocess.run(command, cwd=ROOT, check=True)
    return archive.name
