import pytest

from browsercrawl.errors import UsageError
from browsercrawl.settings.job_file import diff_settings, format_job_file
from browsercrawl.settings.loading import get_secret_values, load_settings, load_stored_settings
from browsercrawl.settings.profiles import read_document


@pytest.fixture
def store_job(tmp_path):
    def store(settings):
        (tmp_path / "job.yaml").write_text(format_job_file(settings, 7), "utf-8")
        return tmp_path / "job.yaml"

    return store


def test_a_password_in_a_seed_becomes_a_credential():
    settings = load_settings(values={"seeds": ["https://me:hunter%402@a.org:8443/x"]})
    (credential,) = settings.credentials
    assert settings.seeds[0].url == "https://a.org:8443/x"
    assert (credential.host, credential.username) == ("a.org:8443", "me")
    assert get_secret_values(settings) == ["hunter@2"]
    assert settings.logged_in


def test_a_stored_job_keeps_references_and_resumes_with_them(store_job, tmp_path):
    (tmp_path / "password").write_text("hunter2\n")
    environ = {"UPSTREAM": "http://me:hunter3@localhost:3128"}
    login = {"url": "a.org/in", "fields": {"username": "me", "pw": {"file": tmp_path / "password"}}}
    settings = load_settings(
        values={"logins": [login]}, assignments=["proxy={env: UPSTREAM}"], environ=environ
    )
    path = store_job(settings)
    assert "hunter" not in path.read_text()
    assert get_secret_values(load_settings(job=path, environ=environ)) == ["hunter2", "hunter3"]
    with pytest.raises(UsageError, match="UPSTREAM is empty or not set"):
        load_settings(job=path)


def test_login_field_is_secret_unless_its_name_is_public():
    fields = {
        "user[email]": "me@a.org",
        "remember_me": "1",
        "user[kennwort]": "hunter2",
        "login_mdp": "hunter3",
    }
    settings = load_settings(values={"logins": [{"url": "a.org", "fields": fields}]})
    assert get_secret_values(settings) == ["hunter2", "hunter3"]


def test_a_withheld_secret_can_be_supplied_again(store_job):
    path = store_job(
        load_settings(values={"seeds": ["https://me:hunter2@a.org/"], "proxy": "me:hunter3@localhost:1"})
    )
    assert "hunter" not in path.read_text()
    with pytest.raises(UsageError, match=r"(?s)SECRET_PROXY.*BROWSERCRAWL_SECRET_CREDENTIALS_1_PASSWORD"):
        load_settings(job=path)
    environ = {"BROWSERCRAWL_SECRET_CREDENTIALS_1_PASSWORD": "hunter2"}
    again = load_settings(job=path, environ=environ, values={"proxy": "me:hunter4@localhost:1"})
    assert get_secret_values(again) == ["hunter2", "hunter4"]
    assert get_secret_values(load_stored_settings(path)) == []


@pytest.mark.parametrize(
    "text",
    [
        "seeds: ['https://me:hunter2@a b/']",
        "seeds: ['https://me:hunter2/x@a.org/']",
        "seeds: ['me:hunter2@a.org']",
        "seeds: [{url: 'ftp://me:hunter2@a.org'}]",
        "proxy: http://me:hunter2/@localhost",
        "contact: https://me:hunter2@a.org/",
        "credentials: ['me:hunter2']",
        "credentials: [{host: a.org, password: hunter2}]",
        "credentials: [{host: a.org, username: me, pasword: hunter2}]",
        "credentials: [{host: a.org, username: me, password: a,hunter2}]",
        "credentials: [{host: a.org, username: me, password:hunter2}]",
        "credentials: [{host: a.org, username: me, password: [hunter2]}]",
        "credentials: [{host: a.org, username: me, password: {hunter2}}]",
        "credentials: [{host: a.org, username: me, password: *hunter2}]",
        "credentials: [{host: a.org, username: me, password: !hunter2 }]",
        "credentials: [{host: a.org, username: me, password: 'hunter2}]",
        "signing: {password: a,hunter2}",
        "logins: [{url: a.org, fields: {pw: a,hunter2}}]",
        "logins: [{url: 'https://me:hunter2@a.org/', fields: {a: b}}]",
    ],
)
def test_error_messages_omit_secrets(tmp_path, text):
    (tmp_path / "job.yaml").write_text(text)
    with pytest.raises(UsageError, match="line 1") as error:
        load_settings(job=tmp_path / "job.yaml")
    assert "hunter2" not in str(error.value)


def test_stored_job_round_trips(store_job):
    settings = load_settings(
        profile="mobile",
        values={
            "seeds": ["a.org", {"url": "b.org/é", "max_hops": 0}, "+c.org"],
            "operator": "null",
            "exclude": [r"\.zip$", "#: '"],
            "rules": [{"reject": {}}, {"accept": {"not": {"domain": "d.org"}}}],
            "allow_private": ["10.0.0.0/8"],
            "proxy": "localhost:3128",
            "overrides": {"a.org": {"page": {"width": 500}, "limits": {"host_pages": None}}},
        },
    )
    path = store_job(settings)
    values = dict(read_document(path).value)
    assert int(values.pop("format_version")) == 7
    assert load_settings(job=path) == load_settings(values=values) == load_stored_settings(path) == settings


def test_diff_ignores_secrets_and_machine_settings(store_job):
    seeds = ["https://me:hunter2@a.org/", "b.org"]
    first = load_stored_settings(
        store_job(load_settings(values={"seeds": seeds, "workers": 2, "out": "here"}))
    )
    same = {"seeds": ["b.org", "https://me:changed@a.org/"], "workers": 8, "browser": "chromium"}
    assert diff_settings(first, load_settings(values=same)) == []
    other = {"seeds": seeds[:1], "page": {"width": 500}}
    assert diff_settings(first, load_settings(values=other)) == ["seeds", "page.width"]


def test_withheld_secret_error_names_only_the_variable():
    with pytest.raises(UsageError, match=r"(?m)environment variable SOME_NAME\.?$"):
        load_settings(values={"proxy": {"withheld": "SOME_NAME"}})
