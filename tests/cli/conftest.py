import pytest

from seamline.cli import main


@pytest.fixture
def seamline(capsys):
    """Runs a command line in this process; gives its exit status, output and error output."""

    def run(*arguments):
        status = main(list(map(str, arguments)))
        return status, *capsys.readouterr()

    return run
