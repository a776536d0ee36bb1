import pytest

from fusec.runtime.gpu import why_no_gpu


@pytest.fixture(autouse=True, scope="session")
def gpu():
    if reason := why_no_gpu():
        pytest.skip(f"needs a GPU: {reason}")
