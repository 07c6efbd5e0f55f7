import pytest

from tests.ansible_runs import without_monitoring
from tests.lab import Lab


@pytest.fixture(scope="module")
def vm():
    """One guest for a file. Its tests are the steps of one story, since each step takes minutes."""
    with without_monitoring(Lab.up(gpus="mi50", standin=True, vm=True)) as up:
        yield up
