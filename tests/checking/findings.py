"""Asserts what a check reports."""

import linecache
import re
from contextlib import contextmanager

import pytest

import seamline as sl

N = 16  # one launch size, since a driver may compile anew for each


@contextmanager
def reported(*words):
    """The message must have the words, and name the line of a test that ends in `# wrong`."""
    with pytest.raises(sl.CheckError) as caught:
        yield
    message = str(caught.value)
    assert all(word in message for word in words), message
    lines = [linecache.getline(f, int(n)) for f, n in re.findall(r" at (\S+\.py):(\d+)", message)]
    assert any(line.endswith("# wrong\n") for line in lines), message
