"""Logic reads stored codes, not the wording of a reason, also in databases of revision 0001."""

import sqlite3
from contextlib import closing

import pytest

from browsercrawl.frontier.models import Lease, SkipCode
from browsercrawl.frontier.reader import FrontierReader
from browsercrawl.model import Verdict
from browsercrawl.policy.scope import Scope
from browsercrawl.settings.model import Settings

SITE = "http://a.test/"
LEGACY_LOGIN_REASON = "it is on the way to a login page"
sqlite_only = pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)


def skip_redirect_target(frontier, reason, code):
    source = frontier.start_next()
    frontier.skip_url(frontier.follow_redirect(source, SITE + "sso"), reason, code)
    frontier.release_lease(source)


def run_sql(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)


def test_login_redirect_is_requeued_by_the_next_redirect(open_frontier):
    frontier = open_frontier(SITE)
    skip_redirect_target(frontier, "any wording", SkipCode.LOGIN_REDIRECT)
    assert frontier.count_skipped_urls() == {"any wording": 1}
    assert isinstance(frontier.follow_redirect(frontier.start_next(), SITE + "sso"), Lease)
    assert frontier.count_skipped_urls() == {}


def test_url_skipped_without_code_stays_skipped(open_frontier):
    frontier = open_frontier(SITE)
    skip_redirect_target(frontier, LEGACY_LOGIN_REASON, None)
    result = frontier.follow_redirect(frontier.start_next(), SITE + "sso")
    assert result == Verdict(False, LEGACY_LOGIN_REASON)


@sqlite_only
def test_revision_0001_reason_is_migrated_to_code(open_frontier, database_url, tmp_path):
    with open_frontier(SITE) as frontier:
        skip_redirect_target(frontier, LEGACY_LOGIN_REASON, None)
    run_sql(
        tmp_path / "state.db",
        """
        DROP TABLE pattern_stats;
        DROP TABLE content_hashes;
        DROP INDEX urls_queue;
        CREATE INDEX urls_queue ON urls (host, state, hops, id);
        ALTER TABLE urls DROP COLUMN priority;
        ALTER TABLE urls DROP COLUMN novelty;
        ALTER TABLE urls DROP COLUMN signature;
        ALTER TABLE urls DROP COLUMN cut_pattern;
        ALTER TABLE urls DROP COLUMN skip_code;
        ALTER TABLE links DROP COLUMN cookie_key;
        DROP TABLE cookie_states;
        UPDATE alembic_version SET version_num = '0001';
        """,
    )
    with FrontierReader(database_url) as reader:
        assert reader.get_url_history(SITE + "sso", Scope(Settings())).reason == LEGACY_LOGIN_REASON

    resumed = open_frontier(SITE)
    assert isinstance(resumed.follow_redirect(resumed.start_next(), SITE + "sso"), Lease)


@sqlite_only
def test_off_site_flag_ignores_the_stored_reason(open_frontier, tmp_path):
    frontier = open_frontier(SITE)
    seed = frontier.start_next()
    frontier.release_lease(frontier.follow_redirect(seed, "http://b.test/"))
    frontier.finish_lease(seed, None)
    run_sql(tmp_path / "state.db", "UPDATE urls SET findings = replace(findings, 'redirect', 'reworded')")
    assert open_frontier(SITE).start_next().is_off_site
