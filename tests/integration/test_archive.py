"""The quick part of `make test-release`."""

import sys
from pathlib import Path

from tests.ansible_runs import without_monitoring
from tests.releases import User


def test_the_archive_installs_and_proves_a_host(lab, tmp_path):
    user = User(Path(sys.executable).parent, tmp_path)
    user.install(user.build())
    without_monitoring(lab(standin=True))
    assert user.playbook("site").says("PROVEN: the tokens came from the GPU")
