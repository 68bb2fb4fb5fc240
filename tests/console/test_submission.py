"""Permissions of submitted jobs, and the form built from the settings model."""

import json
from dataclasses import replace
from ipaddress import ip_network

import pytest

from browsercrawl.console.forms import build_job_form
from browsercrawl.console.permissions import RESERVED_SETTINGS, Permissions
from browsercrawl.console.store import ConsoleStore
from browsercrawl.console.submission import Problem, parse_problems, parse_submission
from browsercrawl.errors import UsageError
from browsercrawl.heritrix.importer import import_job
from browsercrawl.settings.base import Section
from browsercrawl.settings.files import restrict_file_access
from browsercrawl.settings.profiles import list_builtin_profiles
from browsercrawl.settings.schema import iterate_settings

CREDENTIALS_TEMPLATE = "credentials: [{host: site.test, username: me, password: %s}]"


@pytest.fixture
def permissions(tmp_path):
    return Permissions(tmp_path / "crawls")


@pytest.fixture
def submit(permissions):
    store = ConsoleStore(permissions.root)
    return lambda given, **allowed: parse_submission(given, replace(permissions, **allowed), store)


@pytest.fixture
def file(tmp_path):
    (tmp_path / "allowed").mkdir()
    (path := tmp_path / "allowed" / "list.txt").write_text("https://from-the-file.test/\n")
    return path


@pytest.mark.parametrize(
    ("job", "fix"),
    [
        ("browser: sh", "--allow-setting browser"),
        ("processors: [mine]", "--allow-setting processors"),
        ("rules: [{plugin: mine}]", "--allow-setting rules.plugin"),
        ("overrides: {site.test: {rules: [{plugin: mine}]}}", "--allow-setting rules.plugin"),
        ("PAGE.Sandbox: no", "--allow-setting page.sandbox"),
        ("proxy: 127.0.0.2:3128", "--allow-setting proxy"),
        ("database: postgresql://127.0.0.2/db", "--allow-setting database"),
        ("webhook: http://127.0.0.2/", "--allow-setting webhook"),
        ("out: s3://bucket/prefix", "--allow-setting bucket"),
        ("monitor: {port: 9000}", "--allow-setting monitor.port"),
        ("allow_private: [127.0.0.0/8]", "--allow-private"),
        ("seeds: http://127.0.0.2/", "--allow-private"),
        ("seeds: http://2130706434/", "--allow-private"),
        ("seeds: ['http://[::ffff:127.0.0.2]/']", "--allow-private"),
        ("seeds: [{url: 'http://app.localhost:8080/'}]", "--allow-private"),
        ("seeds: [{file: FILE}]", "--allow-files"),
        ("page: {behaviours: [{script: FILE}]}", "--allow-files"),
        ("cookies: FILE", "--allow-files"),
        ("cookies: .console/records.json", "--allow-files"),
        ("out: elsewhere", "--allow-files"),
        (CREDENTIALS_TEMPLATE % "{file: FILE}", "--allow-files"),
        (CREDENTIALS_TEMPLATE % "{env: HOME}", "--allow-env HOME"),
        (CREDENTIALS_TEMPLATE % "{withheld: HOME}", "Enter it again"),
        ("extends: FILE", "no such profile"),
    ],
)
def test_restricted_setting_is_rejected(submit, file, job, fix):
    with pytest.raises(UsageError, match=fix):
        submit(job.replace("FILE", str(file)))


def test_values_cannot_name_a_file_as_inline_yaml(submit, file):
    with pytest.raises(UsageError, match="--allow-files"):
        submit({"seeds": f"[{{file: {file}}}]"})


def test_allowed_directory_permits_only_data_files(submit, file):
    directories = (file.parent,)
    assert submit({"seeds": [{"file": str(file)}]}, directories=directories).values == {
        "seeds": ["https://from-the-file.test/"]
    }
    with pytest.raises(UsageError, match=r"--allow-setting page\.behaviours\.script"):
        submit({"page.behaviours": [{"script": str(file)}]}, directories=directories)
    signing = {"key": str(file), "certificate": str(file), "timestamp_url": "http://127.0.0.2/"}
    with pytest.raises(UsageError, match=r"--allow-setting signing\.timestamp_url"):
        submit({"signing": signing}, directories=directories)


def test_allow_options_lift_restrictions(submit):
    job = f"seeds: http://127.0.0.2/\nproxy: 127.0.0.2:3128\n{CREDENTIALS_TEMPLATE % '{env: WORD}'}"
    allowed = {"networks": (ip_network("127.0.0.2/32"),), "settings": ("proxy",), "variables": ("WORD",)}
    assert set(submit(job, **allowed).values) == {"seeds", "proxy", "credentials"}


def test_new_setting_is_restricted_by_default(permissions):
    class NetworkSettings(Section):
        listen_port: int = 0

    class PaceSettings(Section):
        advisor: str = ""

    assert not permissions.is_setting_allowed(NetworkSettings, "network.listen_port")
    assert not permissions.is_setting_allowed(PaceSettings, "pace.advisor")


@pytest.mark.parametrize("name", list_builtin_profiles())
def test_each_shipped_profile_is_allowed(submit, name):
    assert submit({"extends": name, "max_pages": "1,000"}).values["max_pages"] == 1000


def test_an_imported_heritrix_job_reads_no_other_file(permissions, file, tmp_path):
    (job := tmp_path / "job.cxml").write_text(f'<beans><import resource="{file}"/></beans>')
    with (
        restrict_file_access(lambda path: None if path == job else permissions.get_file_error(path)),
        pytest.raises(UsageError, match="--allow-files"),
    ):
        import_job(job)


@pytest.mark.parametrize(
    "text",
    [
        '<beans><import resource="{}"/></beans>',
        '<beans><bean class="PropertyOverrideConfigurer"><property name="location" '
        'value="{}"/></bean></beans>',
        '<beans><bean class="org.archive.modules.seeds.TextSeedModule">'
        '<property name="textSource" value="{}"/>'
        "</bean></beans>",
        '<crawl-order><controller><string name="settings-directory">{}</string></controller></crawl-order>',
    ],
)
def test_heritrix_import_does_not_reveal_file_existence(permissions, tmp_path, text):
    (directory := tmp_path / "upload").mkdir()
    (directory / "job.xml").write_text(text.format(tmp_path / "absent"))
    with (
        restrict_file_access(
            lambda path: None if path.is_relative_to(directory) else permissions.get_file_error(path)
        ),
        pytest.raises(UsageError, match=r"absent: .*--allow-files"),
    ):
        import_job(directory / "job.xml")


def test_passwords_are_extracted_from_job_values(submit):
    logins = [{"url": "https://site.test/in", "fields": {"user": "me", "pin": "second"}}]
    values, passwords = submit(
        {"seeds": ["https://me:first@site.test/"], "logins": logins}
    ).extract_passwords()
    assert sorted(passwords.values()) == ["first", "second"]
    assert "first" not in json.dumps(values)
    assert "second" not in json.dumps(values)


@pytest.mark.parametrize(
    ("given", "field", "line"),
    [
        ("delay: 1\npage:\n  timeout: soon", "page.timeout", 3),
        ("delay: 1\ndelay: 2", None, 2),
        ({"seeds": "https://site.test/\n-not/a prefix\n"}, "seeds", 2),
        (
            {"overrides": {"a-b.test": {"rules": [{"reject": {"regex": ["("]}}]}}},
            "overrides.a-b.test.rules[1].reject.regex[1]",
            None,
        ),
    ],
)
def test_problem_includes_location(submit, given, field, line):
    with pytest.raises(UsageError) as error_info:
        submit(given)
    (problem,) = parse_problems(error_info.value)
    assert problem == Problem(problem.message, field, line)


def flatten_controls(controls):
    return {
        descendant.name: descendant
        for control in controls
        for descendant in [control, *flatten_controls(control.children).values()]
    }


def test_the_form_has_every_setting(permissions):
    names = {name for name, _ in iterate_settings()} - set(RESERVED_SETTINGS)
    assert names <= set(flatten_controls(build_job_form({}, permissions)))


def test_domain_override_shows_inherited_values(permissions):
    form = flatten_controls(
        build_job_form({"delay": 2, "overrides": {"a.test": {"per_host": 7}, "www.a.test": {}}}, permissions)
    )
    placeholders = [
        form[f"overrides.www.a.test.{name}"].placeholder for name in ("delay", "per_host", "page.timeout")
    ]
    assert placeholders == ["Inherited: 2", "Inherited: 7", "Inherited: 90"]
    assert "overrides.a.test.contact" not in form


def test_invalid_seed_line_is_kept_for_the_summary(submit):
    values = submit({"seeds": "https://site.test/\nftp://site.test/\n"}).values
    assert "line 2" in values["skipped_seeds"][0]
    assert submit(values).settings.skipped_seeds == values["skipped_seeds"]
