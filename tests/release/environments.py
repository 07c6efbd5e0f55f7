"""Virtual environments of pinned tools, kept in the lab's cache and apart from .venv."""

import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.ansible_runs import ROOT
from tests.lab.paths import CACHE

HERE = Path(__file__).parent
FOLDER = CACHE / "release"
NEWEST_NEEDS = ("3.13", "3.14", "3.15")


def find_python(version):
    """On the PATH, or among pyenv's and uv's. None if there is none that can make an environment."""
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv")) / "versions"
    managed = [path for top in (pyenv, Path.home() / ".local/share/uv/python") for path in top.glob("*/bin")]
    for folder in (*os.get_exec_path(), *sorted(managed)):
        if program := shutil.which(f"python{version}", path=folder):
            # A pyenv shim exists also for a version that is not selected, and fails.
            asked = [program, "-c", "import ensurepip, sys; print(sys.executable)"]
            if said := subprocess.run(asked, capture_output=True, text=True, timeout=60).stdout.strip():
                return Path(said).resolve()
    return None


def _recent_python():
    found = next(filter(None, map(find_python, NEWEST_NEEDS)), None)
    if not found:
        pytest.exit("The newest ansible-core needs Python 3.13 or later, with venv. Put python3.13 on the PATH.", 1)
    return found


def environment(name):
    """The bin folder of `oldest`, `newest` or `linters`."""
    if name == "oldest":
        python, requirements = Path(sys.executable).resolve(), ROOT / "requirements.txt"
    else:
        python, requirements = _recent_python(), HERE / f"requirements-{name}.txt"
    pins = str(python) + requirements.read_text() + (HERE / "requirements-newest.txt").read_text()
    folder = FOLDER / f"{name}-{hashlib.sha256(pins.encode()).hexdigest()[:12]}"
    if not (folder / "complete").exists():
        subprocess.run([python, "-m", "venv", "--clear", folder], check=True, timeout=300)
        subprocess.run([folder / "bin/pip", "install", "--quiet", "-r", requirements], check=True, timeout=1800)
        (folder / "complete").touch()
    return folder / "bin"


def home_for_ansible_test(tools):
    """It keeps its own environments there. pip's settings are the user's."""
    asked = "from ansible_test._internal.python_requirements import get_venv_packages as packages; import types; "
    asked += "print(packages(types.SimpleNamespace(version=''))['pip'])"
    pip = subprocess.run([tools / "python", "-c", asked], capture_output=True, text=True, check=True).stdout.strip()
    home = tools.parent / "home"
    cache = home / ".ansible/test/cache"
    cache.mkdir(parents=True, exist_ok=True)
    shutil.copy(HERE / "get_pip.py", cache / f"get_pip_{pip.replace('.', '_')}.py")
    for name in (".config", ".pip"):
        if (Path.home() / name).exists() and not (home / name).is_symlink():
            (home / name).symlink_to(Path.home() / name)
    return home
