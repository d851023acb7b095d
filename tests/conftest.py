from pathlib import Path

import pytest

REFERENCE_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def shared():
    """The folder of reference data, which is not part of the project."""
    if not REFERENCE_DATA.is_dir():
        pytest.skip("the reference data in ../shared/data is absent")
    return REFERENCE_DATA
