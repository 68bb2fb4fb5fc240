import pytest
from click.testing import CliRunner

from browsercrawl.cli.commands.why import command
from browsercrawl.errors import UsageError

JOB = r"""
seeds: [example.org/docs/]
max_hops: 3
exclude: ['\.zip$']
links: {do_not_store: [/index]}
rules:
  - {name: linked PDFs, accept: {regex: '\.pdf$', via: {in_seed_scope: true}}}
"""


@pytest.fixture
def run_why(tmp_path):
    job = tmp_path / "job.yaml"
    job.write_text(JOB)
    return lambda *arguments: (
        CliRunner().invoke(command, [str(job), *arguments], catch_exceptions=False).output
    )


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("example.org/docs/", "accepted: a seed"),
        ("www.example.org/docs/a", "accepted: within the scope"),
        ("example.org/docs/a --hops 4", "refused: beyond the hop limit of 3"),
        ("example.org/docs/a.zip", r"refused: it matches the exclude pattern \.zip$"),
        ("example.org/docs/index", "not stored (links.do_not_store)"),
        ("example.net/a.pdf", "refused: outside the scope"),
        ("example.net/a.pdf --via example.org/docs/a", "accepted: rule 1 accepts it: linked PDFs"),
    ],
)
def test_why_evaluates_job_file_without_crawl(run_why, arguments, expected):
    assert expected in run_why(*arguments.split())


def test_invalid_url_is_rejected(run_why):
    with pytest.raises(UsageError, match="not a web address"):
        run_why("what is this")
