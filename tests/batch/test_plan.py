"""Parsing and validation of job lists."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from browsercrawl.batch.plan import sanitize_file_name
from browsercrawl.batch.shards import Shard, choose_shard
from browsercrawl.cli.batch_runner import read_plan
from browsercrawl.errors import UsageError

PLAIN_CSV = "url,name,max_pages,page.timeout\nhttps://a.example/,Første,5,\nhttps://b.example/x,,1000,2m\n"


@pytest.fixture
def load_plan(tmp_path):
    def read(content, name="list.csv", shard=None, **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        defaults = {"capture": False, "job": None, "profile": None, "assignments": (), "out": "/out"}
        return read_plan(path, shard, None, **defaults | options)

    return read


def dump_jobs(batch_plan):
    return [(job.directory, job.settings.model_dump()) for job in batch_plan.jobs]


def test_each_row_becomes_separate_job(load_plan):
    first, second = load_plan(PLAIN_CSV, max_pages="7", delay="3").jobs
    assert (first.directory, first.settings.max_pages, first.settings.page.timeout) == (
        Path("/out/Første"),
        5,
        90,
    )
    assert (second.settings.max_pages, second.settings.page.timeout, second.settings.delay) == (1000, 120, 3)
    assert second.directory.name == "b.example-x-82358247bf"  # a later release must find the same directory


EQUIVALENT_LISTS = {
    "semicolons.csv": PLAIN_CSV.replace(",", ";").replace("\n", "\r\n").encode("utf-8-sig"),
    "utf16.txt": PLAIN_CSV.replace(",", "\t").encode("utf-16"),
    "titled.csv": "Sites to keep,,,,\n,,,,\nNotes,URL,Name,Max Pages,Page.Timeout\n"
    'ask Ann,a.example,Første,5,\n,,,,\n,b.example/x,,"1,000",120\n',
    "list.yaml": "- {url: a.example, name: Første, max_pages: 5}\n"
    "- URL: https://b.example/x\n  max-pages: 1000\n  page: {timeout: 2m}\n",
    "no-ending": "jobs:\n  - {url: a.example, name: Første, max_pages: 5}\n"
    "  - {seeds: [b.example/x], max_pages: 1000, page.timeout: 120}\n",
}


@pytest.mark.parametrize("name", EQUIVALENT_LISTS)
def test_file_formats_give_same_jobs(load_plan, name):
    assert dump_jobs(load_plan(EQUIVALENT_LISTS[name], name)) == dump_jobs(load_plan(PLAIN_CSV))


def test_precedence_is_row_then_flags_then_defaults(load_plan):
    text = (
        "defaults: {max_hops: 1, delay: 9}\njobs:\n- a.example\n- {url: b.example, delay: 1, profile: mobile}"
    )
    first, second = (job.settings for job in load_plan(text, "list.yaml", delay="2").jobs)
    assert (first.max_hops, first.delay, first.page.mobile) == (1, 2, False)
    assert (second.max_hops, second.delay, second.page.mobile) == (1, 1, True)


def test_directory_names_ignore_other_rows_or_secrets(load_plan):
    rows = ["https://u:one@a.example/,", "https://a.example/,true", "https://a.example/?q,"]
    directories = [job.directory for job in load_plan("\n".join(["url,pdf", *rows])).jobs]
    reordered_jobs = load_plan(
        "\n".join(["url,pdf", "c.example,", *reversed(rows)]).replace("one", "two")
    ).jobs
    assert len(set(directories)) == 3
    assert [job.directory for job in reordered_jobs[:0:-1]] == directories


def test_a_repeated_row_runs_once(load_plan):
    batch_plan = load_plan("https://a.example/\na.example\n", "list.txt")
    assert len(batch_plan.jobs) == 1
    assert "line 2 repeats" in batch_plan.warnings[0]


INVALID_LISTS = [
    ("a.csv", "url,max_page\na.example,1", "`max_page` is not a setting. Did you mean `max_pages`?"),
    ("a.csv", "url,page.timeuot\na.example,1", "line 2: page.timeuot: there is no such setting"),
    ("a.csv", "url,pdf,PDF\na.example,yes,no", "two columns are headed `pdf`"),
    ("a.csv", "url,max_pages\na.example,1\n,2", "line 3: it has settings but no URL"),
    ("a.csv", "url,name\na.example,News\nb.example,news", "line 3: it would share a directory with"),
    ("a.csv", "url,name\na.example,../..", "line 2: `name` has no letter or digit"),
    ("a.csv", "url,out\na.example,/etc", "Choose its name with `name`"),
    ("a.csv", "url,processors\na.example,nothing", "line 2: processors: no plug-in"),
    ("a.csv", "url,profile\na.example,mobil", "line 2: there is no profile"),
    ("a.csv", "url,max_pages\n", "has no jobs"),
    ("a.yaml", "seeds: [a.example]", "is not a list of jobs"),
    ("a.yaml", "- a.example\n- max_pages: 1", "line 2: this job has no URL"),
    ("a.yaml", "jobs:\n- url: a.example\n  page:\n    timeout: soon", "line 4: page.timeout"),
    ("a.yaml", "defaults:\n  delay: soon\njobs: [a.example]", "line 2: delay"),
    ("a.yaml", "- {url: a.example, database: 'postgresql://db/x'}", "takes no `database`"),
]


@pytest.mark.parametrize(("name", "text", "message"), INVALID_LISTS)
def test_error_names_its_line(load_plan, name, text, message):
    with pytest.raises(UsageError, match=message):
        load_plan(text, name)


def test_invalid_rows_of_all_shards_are_reported(load_plan):
    with pytest.raises(UsageError, match=r"(?s)line 3: max_pages.*line 4: max_pages.*No job was started"):
        load_plan("url,max_pages\na.example,1\nb.example,many\nc.example,few", shard="0/3")


@given(st.text(max_size=300) | st.text("./-summary.csv\\\0 ", max_size=20))
def test_sanitized_name_is_safe_path_component(text):
    name = sanitize_file_name(text)
    assert len(name.encode()) <= 80
    assert not set(name) & set('/\\:*?"<>| \0')
    assert name.isprintable()
    assert not name.startswith((".", "-"))


def test_sanitized_name_differs_from_summary_file():
    assert sanitize_file_name("Summary.csv") == "Summary-csv"


def test_shards_divide_the_list(load_plan):
    text = "".join(f"https://a.example/{number}\n" for number in range(7)) + "https://b.example/"
    shard_plans = [load_plan(text, shard=f"{number}/3") for number in range(3)]
    assert [len(shard_plan.jobs) for shard_plan in shard_plans] == [3, 3, 2]
    assert {job.directory for shard_plan in shard_plans for job in shard_plan.jobs} == {
        job.directory for job in load_plan(text).jobs
    }
    assert shard_plans[0].shard_counts == {"a.example": 3, "b.example": 1}


def test_scheduler_index_requires_shard_count():
    environ = {"JOB_COMPLETION_INDEX": "2"}
    assert choose_shard(None, 4, environ) == Shard(2, 4)
    assert choose_shard("0", 4, environ) == choose_shard("0/4", None, environ) == Shard(0, 4)
    assert choose_shard(None, None, environ) == Shard(0, 1)


@pytest.mark.parametrize(
    ("index", "count"), [("4/4", None), ("1", None), (None, 2), ("0/2", 3), ("0/0", None)]
)
def test_invalid_shard_is_rejected(index, count):
    with pytest.raises(UsageError, match="shard"):
        choose_shard(index, count, {})
