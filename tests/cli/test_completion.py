import os
import subprocess

import pytest

from tests.support.command import EXECUTABLE


@pytest.mark.parametrize(
    ("command_line", "expected"),
    [("cap", "capture"), ("crawl --max-p", "--max-pages"), ("crawl --screenshot f", "full")],
)
def test_bash_completion(command_line, expected):
    script = f"""eval "$(browsercrawl completion bash)"
        COMP_WORDS=(browsercrawl {command_line}); COMP_CWORD={len(command_line.split())}
        _browsercrawl_completion browsercrawl; echo "${{COMPREPLY[@]}}" """
    path = f"{EXECUTABLE.parent}{os.pathsep}{os.environ['PATH']}"
    result = subprocess.run(
        ["bash", "-c", script], env=os.environ | {"PATH": path}, capture_output=True, text=True
    )
    assert result.stdout.split() == [expected]
