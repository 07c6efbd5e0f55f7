"""Promises about the project's own files."""

import re
from pathlib import Path

import pytest

from tools.generate import ROOT, generated_files

ROLES = sorted(path.name for path in (ROOT / "roles").iterdir())


def test_generated_files_are_current():
    stale = [str(path) for path, text in generated_files().items() if path.read_text() != text]
    assert stale == [], "run `make docs`"


@pytest.mark.parametrize("role", ROLES)
def test_every_role_is_specified_documented_and_tested(role):
    assert (ROOT / "roles" / role / "meta/argument_specs.yml").is_file()
    assert (ROOT / "roles" / role / "README.md").is_file()
    assert list((ROOT / "extensions/molecule" / role / "tests").glob("test_*.py"))


def test_task_files_name_each_other_by_absolute_paths():
    """Ansible also looks for a relative one in the current folder, where a user's restore.yml would win."""
    homes = dict.fromkeys(ROOT.glob("playbooks/tasks/**/*.yml"), ("__gfx_tasks", ROOT / "playbooks/tasks"))
    homes |= {path: ("role_path", path.parents[1]) for path in ROOT.glob("roles/*/tasks/*.yml")}
    named = [
        Path(name.replace(f"{{{{ {variable} }}}}", str(folder)))
        for path, (variable, folder) in homes.items()
        for name in re.findall(r'(?:_tasks|  file): "?(.+\.yml)"?$', path.read_text(), re.MULTILINE)
    ]
    assert named and [path for path in named if not (path.is_absolute() and path.is_file())] == []
