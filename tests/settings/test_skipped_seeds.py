"""Seed lists with invalid lines, stray quotes and several columns of URLs."""

import json

import pytest

from browsercrawl.errors import UsageError
from browsercrawl.settings.loading import load_settings

A, B = "https://a.example/", "https://b.example/"


def load_list(tmp_path, text, name="seeds.csv"):
    (tmp_path / name).write_text(text)
    settings = load_settings(values={"seeds": [{"file": str(tmp_path / name)}]})
    skipped_lines = [int(message.split(", line ")[1].split(":")[0]) for message in settings.skipped_seeds]
    return [seed.url for seed in settings.seeds], skipped_lines


@pytest.mark.parametrize(
    ("text", "expected_urls", "expected_skipped_lines"),
    [
        (f"{A}\nftp://files.example/\n{B}\n", [A, B], [2]),
        ("http:/a.example/x\nhttps:\\\\b.example\nHTTPS:a.example\n", ["http://a.example/x", B, A], []),
        (f"{A}annual report.pdf\n{B} see this\n{B}\n", [f"{A}annual%20report.pdf", B], [2]),
        (f'name,url\nDept. of "Works,{A}\n"Office "B,{B}\n', [A, B], []),
        (f'name,url\n"Unclosed,{A}x\nA,{A}\nB,{B}\n', [f"{A}x", A, B], []),
        (f'name,url\n"Two\nlines",{A}\nGone,#N/A\nB,{B}\n', [A, B], [4]),
        (f"domain,link\na.example,{A}old\nb.example,#N/A\n", [A, B], []),
        (f"{A},monday,{B}1\n{A},friday,{B}2\n", [f"{B}1", f"{B}2"], []),
    ],
)
def test_valid_lines_are_read(tmp_path, text, expected_urls, expected_skipped_lines):
    assert load_list(tmp_path, text) == (expected_urls, expected_skipped_lines)


@pytest.mark.parametrize("text", [f"{A}\nsome prose\nmore prose\n", f"{A}\n{B}\n-not/a prefix\n"])
def test_wrong_file_or_invalid_exclusion_is_refused(tmp_path, text):
    with pytest.raises(UsageError, match="line 3"):
        load_list(tmp_path, text, "seeds.txt")


def test_crawl_and_batch_name_the_skipped_line(cli, server, tmp_path):
    path = tmp_path / "seeds.txt"
    path.write_text(f"{server.add_response('/', 'page')}\nftp://ann:secret@files.example/<b>\n")
    run = cli.capture("--seeds", path, "--render", "never").expect(3)
    report = (run.directory / "reports/index.html").read_text()
    assert "seeds.txt, line 2" in run.stdout
    assert "files.example/&lt;b" in report
    assert "secret" not in run.output + (run.directory / "job.yaml").read_text()
    assert len(json.loads(cli.run("resume", run.directory, "--json").expect(3).stdout)["skipped_seeds"]) == 1
    batch = json.loads(cli.run("batch", path, "--capture", "--render", "never", "--json").expect(3).stdout)
    assert (batch["counts"]["complete"], len(batch["skipped_rows"])) == (1, 1)
