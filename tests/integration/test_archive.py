"""The quick part of `make test-release`."""

import sys
from pathlib import Path

from tests.ansible_runs import without_monitoring
from tests.releases import User


def test_the_archive_installs_and_sets_a_host_up_and_takes_it_down(lab, tmp_path):
    user = User(Path(sys.executable).parent, tmp_path)
    user.install(user.build())
    host = without_monitoring(lab(standin=True)).hosts[0]
    assert user.playbook("site").says("PROVEN: the tokens came from the GPU")
    assert user.playbook("uninstall", "-e", "gfx_uninstall_hosts=gpu01").says("gpu01: UNINSTALLED")
    assert host.run("ls -d /opt/ollama /etc/gfxfleet /etc/systemd/system/ollama*", check=False).stdout == ""
