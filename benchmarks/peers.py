"""One virtual environment per peer, so that their dependencies cannot conflict."""

import subprocess
import sys
from importlib.metadata import PathDistribution
from pathlib import Path

PEERS_DIRECTORY = Path(__file__).parent / ".peers"


def ensure_environment(name, *installs, python=sys.executable):
    """Run `uv pip install` once per argument list in `installs`. Return the `bin` directory."""
    venv_directory = PEERS_DIRECTORY / name
    if not (venv_directory / "installed").exists():
        subprocess.run(["uv", "venv", "-q", "--clear", "-p", python, venv_directory], check=True)
        for arguments in installs:
            subprocess.run(
                [
                    "uv",
                    "pip",
                    "install",
                    "-q",
                    "--compile-bytecode",
                    "-p",
                    venv_directory,
                    *arguments,
                ],
                check=True,
            )
        (venv_directory / "installed").touch()
    return venv_directory / "bin"


def get_distribution(name, package):
    (dist_info,) = (PEERS_DIRECTORY / name).glob(
        f"lib/*/site-packages/{package.replace('-', '_')}-*.dist-info"
    )
    return PathDistribution(dist_info)


def get_version(package, name=None):
    return get_distribution(name or package, package).version
