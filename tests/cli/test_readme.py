"""The README's example."""

import re
import subprocess
import sys
from pathlib import Path

README = Path(__file__).resolve().parents[2] / "README.md"


def test_the_first_graph_prints_what_its_comments_say(tmp_path):
    script = tmp_path / "example.py"
    script.write_text(re.search(r"```python\n(.*?)```", README.read_text(), re.DOTALL)[1])
    result = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert result.stdout.splitlines()[:2] == ["1.0", "3.0"], result.stderr
