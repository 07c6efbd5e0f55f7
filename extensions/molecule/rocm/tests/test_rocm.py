import pytest


def test_the_runtime_is_the_named_release_and_has_no_compiler(server):
    assert server.package("rocm-hip-libraries").version.startswith("7.2.4.70204-")
    assert not server.package("rocm-hip-sdk").is_installed


@pytest.mark.parametrize("tool", ["rocminfo", "rocm-smi", "amd-smi"])
def test_the_tools_are_on_a_users_path(server, tool):
    assert "7.2.4" in server.check_output(f"su nobody -s /bin/sh -lc {tool}")


def test_apt_accepts_the_source_and_prefers_it_to_debians_higher_version(server):
    update = server.run("apt-get update")
    assert (update.rc, update.stderr) == (0, "")
    assert "Inst rocminfo" not in server.check_output("apt-get --simulate dist-upgrade")
