"""The post-processor in docs/python.md, installed as a package would install it."""

import re
from pathlib import Path

PYTHON_DOCS_PATH = Path(__file__).parents[2] / "docs/python.md"


def test_processors_run_in_order_and_failures_are_isolated(cli, server, tmp_path):
    example = re.search(r"```python\n(# word_count.py.*?)```", PYTHON_DOCS_PATH.read_text(), re.DOTALL)[1]
    (tmp_path / "word_count.py").write_text(example + "\ndef broken(*_):\n    raise KeyError('oops')\n")
    package = tmp_path / "word_count-1.dist-info"
    package.mkdir()
    (package / "METADATA").write_text("Name: word-count\nVersion: 1\n")
    (package / "entry_points.txt").write_text(
        "[browsercrawl.processors]\nword-count = word_count:count_words\nbroken = word_count:broken\n"
    )
    seed = server.add_response("/", "<p>Three short words")
    options = ("--render", "never", "--set", "processors=[broken, word-count]")
    run = cli.capture(seed, *options, env={"PYTHONPATH": str(tmp_path)}).expect(0)
    assert run.pages[seed]["notes"] == ["the processor broken failed: KeyError('oops')", "3 words"]
