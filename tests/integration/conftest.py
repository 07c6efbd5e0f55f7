import pytest

from tests.ansible_runs import site, without_monitoring
from tests.lab import Lab


@pytest.fixture
def lab():
    """Call it to get fresh hosts."""
    yield Lab.up
    Lab.down()


@pytest.fixture(scope="module")
def serving_lab():
    """One host with two simulated MI50s and the stand-in, proven, and shared by a file's tests."""
    with without_monitoring(Lab.up(standin=True)) as up:
        site()
        yield up


@pytest.fixture
def kernel_lab():
    """One host with kernel packages, GRUB and the stand-in, and the list of the kernels that it is rebooted into."""
    with without_monitoring(Lab.up(standin=True, kernel=True)) as up, up.hosts[0].taking_reboots() as boots:
        yield up, up.hosts[0], boots
