import json

import pytest
from click.testing import CliRunner

from browsercrawl.cli import main


@pytest.mark.parametrize(
    ("arguments", "variable", "words"),
    [
        ("crawl --max-pages many --log-format json", None, "--max-pages"),
        ("capture --set=log_format=json --no-such-flag", None, "--no-such-flag"),
        ("crawl --seeds absent.txt", "JSON", "absent.txt"),
        ("resume absent", "json", "does not exist"),
    ],
)
def test_usage_error_is_logged_as_json(arguments, variable, words):
    result = CliRunner().invoke(main, arguments, env={"BROWSERCRAWL_LOG_FORMAT": variable})
    line = json.loads(result.output)
    assert (result.exit_code, line["level"]) == (2, "error")
    assert words in line["message"]


def test_log_format_flag_overrides_environment():
    arguments = "crawl --max-pages many --log-format text"
    result = CliRunner().invoke(main, arguments, env={"BROWSERCRAWL_LOG_FORMAT": "json"})
    assert result.output.startswith("Error: --max-pages")


def test_capture_accepts_hidden_link_flags():
    assert "--max-hops" in CliRunner().invoke(main, "crawl --help").output
    assert "--max-hops" not in CliRunner().invoke(main, "capture --help").output
    assert "nothing to crawl" in CliRunner().invoke(main, "capture --max-hops 2 --scope host").output
