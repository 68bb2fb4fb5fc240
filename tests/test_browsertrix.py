"""Browsertrix configurations, judged by what the converted job would crawl."""

import pytest

from browsercrawl.browsertrix import import_config
from browsercrawl.errors import UsageError
from browsercrawl.model import Candidate
from browsercrawl.policy.scope import Scope
from browsercrawl.settings.job_file import dump_yaml
from browsercrawl.settings.loading import load_settings, load_stored_settings

SEED = "https://blog.site.example/news/today"


def convert_config(tmp_path, text):
    (tmp_path / "config.yaml").write_text(text)
    job = import_config(tmp_path / "config.yaml")
    (tmp_path / "job.yaml").write_text(dump_yaml(job.values))
    return load_stored_settings(tmp_path / "job.yaml"), "\n".join(note.text for note in job.notes)


@pytest.mark.parametrize(
    ("options", "allowed_url", "rejected_url"),
    [
        ("", "https://blog.site.example/news/other", "https://blog.site.example/about"),
        ("scopeType: domain", "https://a.blog.site.example/", "https://shop.site.example/"),
        ("include: /wiki/", "https://other.example/wiki/A", "https://blog.site.example/news/other"),
        (
            "scopeType: prefix\ninclude: /wiki/",
            "https://blog.site.example/news/other",
            "https://other.example/",
        ),
        ("scopeType: page-spa", f"{SEED}#/route", "https://blog.site.example/news/other"),
        (
            "include: [/wiki/]\nscopeExcludeRx: Talk",
            "https://a.example/wiki/A",
            "https://a.example/wiki/Talk",
        ),
    ],
)
def test_scope_is_equivalent(tmp_path, options, allowed_url, rejected_url):
    scope = Scope(convert_config(tmp_path, f"seeds: [{SEED}]\n{options}")[0])
    verdicts = [scope.check_candidate(Candidate(url, SEED, "L")) for url in (allowed_url, rejected_url)]
    assert [verdict.allowed for verdict in verdicts] == [True, False]


def test_options_are_converted_or_listed(tmp_path):
    (tmp_path / "urls.txt").write_text("https://listed.example/\n")
    settings, notes = convert_config(
        tmp_path,
        """
seeds:
  - {url: "https://a.example/", scopeType: page, auth: "ann:hunter2"}
  - {url: "https://b.example/x/", scopeType: host, depth: 2, exclude: "(?!x)"}
  - ftp://c.example/
seedFile: /app/urls.txt
limit: 100
sizeLimit: 0
retries: 1
behaviorTimeout: 30
generateWACZ: true
screenshot: view,fullPage
blockRules: [{url: ads}, {url: video, inFrameUrl: player}]
profile: /crawls/profile.tar.gz
combineWARC: true
""",
    )
    assert [(seed.scope, seed.max_hops) for seed in settings.seeds] == [(None, 0), ("host", 2), (None, None)]
    assert (settings.max_pages, settings.limits.bytes, settings.pace.attempts) == (100, None, 2)
    assert (settings.page.timeout, settings.wacz, settings.screenshot) == (120, True, "full")
    assert (settings.exclude, settings.credentials[0].username) == (["ads"], "ann")
    assert "hunter2" not in notes + (tmp_path / "job.yaml").read_text()
    for expected in (
        "ftp://c.example/",
        "capture more",
        "inFrameUrl",
        "profile:",
        "combineWARC:",
        "robots.txt",
    ):
        assert expected in notes


def test_job_option_points_to_the_command(cli, tmp_path):
    (tmp_path / "config.yaml").write_text(f"seeds:\n  - url: {SEED}\n    scopeType: host\n")
    with pytest.raises(UsageError, match="import-browsertrix"):
        load_settings(job=tmp_path / "config.yaml")
    assert '"scope": "host"' in cli.run("import-browsertrix", tmp_path / "config.yaml").expect(0).stdout


def test_seed_file_comments_and_invalid_lines_are_not_seeds(tmp_path):
    (tmp_path / "urls.txt").write_text(f"# old.example.org\n{SEED}\nftp://c.example/\n")
    settings, notes = convert_config(tmp_path, "seedFile: urls.txt")
    assert [seed.url for seed in settings.seeds] == [SEED]
    assert "urls.txt, line 3" in notes
