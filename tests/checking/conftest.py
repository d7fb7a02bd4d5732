from pathlib import Path

import pytest

from seamline.runtime import debugging


@pytest.fixture(autouse=True)
def checked():
    """As a user's test would do it: after the import, and before any buffer or graph is made."""
    with pytest.MonkeyPatch.context() as environment:
        environment.setenv("SEAMLINE_CHECK", "1")
        yield environment
    debugging.refresh()


@pytest.fixture(scope="session")
def suspects(dev):
    return dev.compile(Path(__file__).with_name("suspects.cl"))
