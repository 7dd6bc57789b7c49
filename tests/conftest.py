import sys
from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def shared_data():
    if not (SHARED / "data").is_dir():
        pytest.skip("the real series in ../shared/data are absent")
    return SHARED / "data"


@pytest.fixture(scope="session")
def oracle():
    if not (SHARED / "reference").is_dir():
        pytest.skip("the reference code in ../shared/reference is absent")
    sys.dont_write_bytecode = True
    sys.path.insert(0, str(SHARED / "reference"))
    import oracle

    return oracle
