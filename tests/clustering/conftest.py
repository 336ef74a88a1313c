import pytest
from queries import is_stand_in


@pytest.fixture
def hardware(device):
    """As `device`, but with no emulator, which compiles each kernel for many seconds."""
    if is_stand_in(device):
        pytest.skip(f"this is slow on a stand-in for {device} hardware")
    return device


def pytest_collection_modifyitems(items):
    """A warning that a test here does not expect is a failure: a false alarm is a fault too."""
    for item in items:
        if item.path.parent.name == "clustering":
            for kind in ("distpairs.base.errors.DistpairsWarning", "RuntimeWarning"):
                item.add_marker(pytest.mark.filterwarnings(f"error::{kind}"), append=False)
