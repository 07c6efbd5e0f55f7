import pytest

from tests.ansible_runs import site
from tests.lab import Lab


@pytest.fixture
def lab():
    """Call it to get fresh hosts."""
    yield Lab.up
    Lab.down()


@pytest.fixture(scope="module")
def serving_lab():
    """One host with two simulated MI50s and the stand-in, proven, and shared by a file's tests."""
    with Lab.up(standin=True) as up:
        site()
        yield up
