"""Matrix files as people save them, and as they damage them."""

import gzip
import tarfile

import numpy as np
import pytest

from seamline.cli.demo import matrix_market
from seamline.cli.demo.matrix_market import read_matrix

pytest.importorskip("scipy")

BANNER = b"%%MatrixMarket matrix coordinate real symmetric\n"
PLAIN = BANNER + b"2 2 3\n1 1 4\n2 1 -1\n2 2 30\n"
GENERAL = BANNER.replace(b"symmetric", b"general") + b"2 2 4\n1 1 4\n2 1 -1\n1 2 -1\n2 2 30\n"

SPELLINGS = {
    "plain": PLAIN,
    "general": GENERAL,
    "crlf": PLAIN.replace(b"\n", b"\r\n"),
    "cr": PLAIN.replace(b"\n", b"\r"),
    "bom": b"\xef\xbb\xbf" + PLAIN,
    "comments": PLAIN.replace(b"\n", b"\n% M\xfcller\n"),
    "blank lines": b"\n" + PLAIN.replace(b"\n", b"\n \n"),
    "tabs": PLAIN.replace(b" ", b" \t"),
    "no last newline": PLAIN.rstrip(),
    "upper case": PLAIN.upper(),
    "gzip": gzip.compress(PLAIN, mtime=0),
    "integer": PLAIN.replace(b"real", b"integer"),
    "fortran": PLAIN.replace(b"30", b"+3.0D+01"),
    "upper triangle": PLAIN.replace(b"2 1 -1", b"1 2 -1"),
    "dense": b"%%MatrixMarket matrix array real general\n2 2\n4\n-1\n-1\n30\n",
    "dense triangle": b"%%MatrixMarket matrix array real symmetric\n2 2\n4\n-1\n30\n",
}

FAULTS = {
    "empty": b"",
    "not a Matrix Market file": b"\x89PNG\0\0",
    "ends before": BANNER,
    "promises 3 entries, but the file has 2": PLAIN.removesuffix(b"2 2 30\n"),
    "line 5 is '2 2 3,5'": PLAIN.replace(b"30", b"3,5"),
    "line 5 is '2 2'": PLAIN.replace(b" 30", b""),
    "indices run from 1 to 2": PLAIN.replace(b"1 1 4", b"0 0 4"),
    "not square": PLAIN.replace(b"2 2 3\n", b"2 3 3\n"),
    "cannot fill a diagonal": PLAIN.replace(b"2 2 3\n", b"9999999999 9999999999 3\n"),
    "not symmetric": GENERAL.replace(b"1 2 -1", b"1 2 -2"),
    "given twice": GENERAL.replace(b"general", b"symmetric"),
    "diagonal entry 2 is -30": PLAIN.replace(b"30", b"-30"),
    "complex": PLAIN.replace(b"real", b"complex"),
    "(2, 2) is nan": PLAIN.replace(b"30", b"NaN"),
    "unpack it": gzip.compress(tarfile.TarInfo("a/a.mtx").tobuf() + PLAIN, mtime=0),
    "gzip data is damaged": gzip.compress(PLAIN, mtime=0)[:-12],
}


def read_dense(path, contents):
    path.write_bytes(contents)
    matrix = read_matrix(path)
    return [list(matrix @ unit) for unit in np.eye(matrix.rows)]


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_same_matrix(spelling, tmp_path):
    assert read_dense(tmp_path / "a.mtx", SPELLINGS[spelling]) == [[4, -1], [-1, 30]]


def test_a_pattern_holds_ones(tmp_path):
    contents = BANNER.replace(b"real", b"pattern") + b"2 2 2\n1 1\n2 2\n"
    assert read_dense(tmp_path / "a.mtx", contents) == [[1, 0], [0, 1]]


@pytest.mark.parametrize("cause", FAULTS)
def test_a_bad_file_gets_one_line_with_the_cause(cause, seamline, tmp_path):
    path = tmp_path / "a.mtx"
    path.write_bytes(FAULTS[cause])
    status, out, error = seamline("demo", path)
    assert (status, out, error.count("\n")) == (1, "", 1)
    assert cause in error.removeprefix(f"seamline: {path}: ")


def test_text_without_end_is_refused(seamline, tmp_path, monkeypatch):
    monkeypatch.setattr(matrix_market, "_MAX_BYTES", 1 << 20)
    (packed := tmp_path / "a.mtx.gz").write_bytes(gzip.compress(PLAIN + b"\n" * (1 << 20)))
    for path in (packed, "/dev/zero"):
        assert "at most 1 MiB of text" in seamline("demo", path)[2]


def test_a_missing_file_is_named(seamline, tmp_path):
    path = tmp_path / "absent.mtx"
    assert seamline("demo", path) == (1, "", f"seamline: {path}: No such file or directory\n")
