"""Promises about the project's own files."""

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
