"""What Galaxy and Ansible's own tools make of the archive."""

import shutil

import pytest
import yaml

from tests.ansible_runs import ROOT
from tests.release.environments import environment, find_python, home_for_ansible_test
from tests.releases import User

HOSTS_OLDEST_PYTHON = "3.10"


@pytest.fixture(scope="module")
def user(tmp_path_factory):
    return User(environment("linters"), tmp_path_factory.mktemp("home"))


@pytest.fixture(scope="module")
def archive(user):
    built = user.build()
    user.install(built)
    return built


@pytest.mark.parametrize("core", ["oldest", "newest"])
def test_sanity(core, archive, tmp_path):
    tester = User(environment(core), tmp_path)
    tester.install(archive)
    shutil.copy(ROOT / "galaxy.yml", tester.collection)
    (tester.collection / "tests").mkdir()
    shutil.copy(ROOT / "tests/config.yml", tester.collection / "tests")
    # It compiles and imports the modules on every Python that it finds on the PATH.
    folders = [tester.tools, "/usr/bin", "/bin", *[each.parent for each in [find_python(HOSTS_OLDEST_PYTHON)] if each]]
    place = {"HOME": home_for_ansible_test(tester.tools), "PATH": ":".join(map(str, folders))}
    # The newest takes one of pylint's dependencies from GitHub, and not from the package index.
    options = ("--color=no", *["--skip-test=pylint"] * (core == "newest"))
    run = tester.run("nice", "ansible-test", "sanity", *options, cwd=tester.collection, timeout=3600, **place)
    assert run.says('Running sanity test "validate-modules"')


def test_galaxy_importer(user, archive):
    run = user.run("nice", "python", "-m", "galaxy_importer.main", archive)
    assert run.says("Importer processing completed successfully")
    assert [line for line in run.output.splitlines() if line.startswith(("WARNING", "ERROR"))] == []


def test_the_plugins_and_roles_documentation(user, archive):
    checks = ("--plugin-docs", "--validate-collection-refs=all", "--disallow-unknown-collection-refs")
    user.run("nice", "antsibull-docs", "lint-collection-docs", *checks, "--no-skip-rstcheck", user.collection)


def test_an_execution_environment_gets_ssh_and_none_of_the_checkouts_pins(user, archive):
    found = yaml.safe_load(user.run("ansible-builder", "introspect", user.collections).output.partition("---")[2])
    assert not found["python"]
    assert any(line.startswith("openssh-clients ") for line in found["system"])


def test_the_execution_environments_build_context_holds_the_archive(user, archive):
    shutil.copy(user.collection / "execution-environment.yml", user.home)
    user.run("ansible-builder", "create", "--output-filename=Containerfile")
    build = user.home / "context/_build"
    ours, *others = yaml.safe_load((build / "requirements.yml").read_text())["collections"]
    # The Containerfile installs from that folder.
    assert (build / ours["name"]).read_bytes() == archive.read_bytes()
    assert others == yaml.safe_load((ROOT / "requirements.yml").read_text())["collections"]
    assert "WORKDIR /build" in (user.home / "context/Containerfile").read_text()
