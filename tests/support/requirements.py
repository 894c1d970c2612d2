"""External test dependencies. A missing one skips the test locally and fails it in CI."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def skip_or_fail(reason):
    if os.environ.get("CI"):
        pytest.fail(f"CI must provide this: {reason}")
    pytest.skip(reason, allow_module_level=True)


def require_corpus(name):
    """Return the directory of the public `documents` or `speech` corpus, beside the checkout."""
    path = ROOT.parent / "shared" / "corpus" / name
    return path if path.is_dir() else skip_or_fail(f"no test corpus at ../shared/corpus/{name}")


def require_program(name):
    return shutil.which(name) or skip_or_fail(f"{name} is not installed")
