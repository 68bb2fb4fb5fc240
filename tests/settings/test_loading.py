from pathlib import Path

import pytest

from browsercrawl.errors import UsageError
from browsercrawl.settings.loading import dump_settings, load_settings, load_stored_settings
from browsercrawl.settings.model import Settings
from browsercrawl.settings.profiles import list_builtin_profiles
from browsercrawl.settings.schema import iterate_settings


@pytest.fixture
def job(tmp_path):
    def write(text, name="job.yaml", encoding="utf-8"):
        (tmp_path / name).write_text(text, encoding=encoding)
        return tmp_path / name

    return write


def get_load_error(**sources):
    with pytest.raises(UsageError) as error:
        load_settings(**sources)
    return str(error.value)


def test_source_precedence(job):
    settings = load_settings(
        profile="polite",
        job=job("per_host: 3\nmax_pages: 1\nmax_hops: 1\nworkers: 1\npace: {attempts: 7}"),
        environ={"BROWSERCRAWL_MAX_PAGES": "2", "BROWSERCRAWL_MAX_HOPS": "2", "BROWSERCRAWL_WORKERS": "2"},
        assignments=["max_hops=3", "workers=3"],
        values={"workers": 4, "pace": {"max_delay": 9}},
    )
    assert (settings.delay, settings.per_host, settings.max_pages) == (3, 3, 2)
    assert (settings.max_hops, settings.workers) == (3, 4)
    assert (settings.pace.delay_factor, settings.pace.attempts, settings.pace.max_delay) == (5, 7, 9)


def test_exclusions_accumulate_while_other_lists_are_replaced(job):
    path = job("exclude: [a]\ninclude: [a]")
    settings = load_settings(job=path, values={"exclude": ["b"], "include": ["b"]})
    assert (set(settings.exclude), settings.include) == ({"a", "b"}, ["b"])
    assert load_settings(job=path, assignments=["exclude=[]"]).exclude == []
    assert "job.yaml, line 3" in get_load_error(job=job("exclude:\n- a\n- '('"), values={"exclude": ["b"]})


def test_every_default_can_be_written_in_the_environment():
    defaults = dump_settings(Settings())
    environ = {}
    for name, _ in iterate_settings():
        value = defaults
        for part in name.split("."):
            value = value[part]
        environ["BROWSERCRAWL_" + name.upper().replace(".", "__")] = "null" if value is None else str(value)
    environ = {name: text.replace("\\\\", "\\") for name, text in environ.items()}
    assert load_settings(environ=environ) == Settings()


def test_unrelated_environment_variables_are_ignored():
    assert (
        load_settings(environ={"BROWSERCRAWL_PORT": "tcp://10.0.0.1:80", "BROWSERCRAWL_PDF": ""})
        == Settings()
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_keys_and_values_are_normalized(job, encoding):
    text = (
        "Max-Pages: 10,000\r\nrobots: ROBOTS-TXT-ONLY\r\nscreenshot: off\r\npdf: Yes\r\nexclude: \\.zip$\r\n"
    )
    text += "pace.maxDelay: 1m 30s\r\nlimits:\r\n  BYTES: 1.5 GB\r\ninclude:\r\noperator: 007\r\n"
    settings = load_settings(job=job(text, encoding=encoding))
    assert (settings.max_pages, settings.robots, settings.screenshot) == (10_000, "robotsTxtOnly", "none")
    assert (settings.pdf, settings.exclude, settings.operator) == (True, [r"\.zip$"], "007")
    assert (settings.pace.max_delay, settings.limits.bytes) == (90, 1_500_000_000)


def test_set_takes_lists_mappings_and_domains():
    settings = load_settings(
        assignments=[
            "rules=[{reject: {not: {host: a.org}}}, {plugin: mine, options: {n: 1, s: '1'}}]",
            "exclude=[a-z]+=1",
            "allow-private=10.0.0.0/8, 127.0.0.2",
            "overrides.my.page.page.width=500",
        ]
    )
    assert settings.rules[0].reject.not_.host == ["a.org"]
    assert settings.rules[1].options == {"n": 1, "s": "1"}
    assert settings.exclude == ["[a-z]+=1"]
    assert list(map(str, settings.allow_private)) == ["10.0.0.0/8", "127.0.0.2/32"]
    assert settings.for_url("https://my.page/").page.width == 500


def test_paths_and_seed_lists_are_relative_to_the_job_file(job, tmp_path):
    job("", "ca.pem")
    job("b.org\n-b.org/private/", "seeds.txt")
    settings = load_settings(job=job("ca_file: ca.pem\nout: here\nseeds:\n- a.org\n- file: seeds.txt"))
    assert (settings.ca_file, settings.out) == (tmp_path / "ca.pem", tmp_path / "here")
    assert [seed.url for seed in settings.seeds] == ["https://a.org/", "https://b.org/"]
    assert settings.reject_prefixes == ["b.org/private/"]


@pytest.mark.parametrize("name", list_builtin_profiles())
def test_only_the_default_profile_equals_the_defaults(name):
    assert (load_settings(profile=name) == Settings()) == (name == "default")


def test_a_profile_extends_others(job):
    job("extends: evidence\ndelay: 7", "house.yaml")
    settings = load_settings(profile=str(job("extends: house.yaml\npdf: false", "mine.yaml")))
    assert (settings.screenshot, settings.delay, settings.pdf) == ("full", 7, False)


def test_profiles_are_listed_and_copied(cli, tmp_path):
    assert [line.split()[0] for line in cli.run("profiles").expect(0).stdout.splitlines()] == [
        *list_builtin_profiles()
    ]
    (tmp_path / "mine.yaml").write_text(cli.run("profiles", "mobile").expect(0).stdout)
    assert load_settings(profile=str(tmp_path / "mine.yaml")).page.mobile


ALIAS_BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("pdf: true\nmax_page: 3", ["line 2", "Did you mean `max_pages`?"]),
        ("depth: 3", ["`max_hops`"]),
        ("timeout: 3", ["line 1", "`page.timeout`"]),
        ("page:\n  width: 900\n  delay: 3", ["line 3", "page.delay", "did you mean `delay`"]),
        ("pace:\n  atempts: 3", ["line 2", "`attempts`"]),
        ("\nscope: domian", ["line 2", "Did you mean `domain`?", "prefix, host, domain, any"]),
        ("exclude:\n  - fine\n  - '(open'", ["line 3", "exclude[2]", "missing )"]),
        ("exclude: ['*.pdf']", ["Write `.*`"]),
        ("include: ['^(?!a)']", ["no look-around"]),
        ("exclude:\n  - *.pdf", ["line 2", "single quotes"]),
        ('exclude: ["\\.pdf"]', ["single quotes, not double"]),
        ("seeds:\n  - a.org\n  - ftp://a.org/", ["line 3", "not ftp"]),
        ("seeds:\n  - url: a.org\n    max_hops: -1", ["line 3", "0 or more"]),
        ("seeds: {file: gone.txt}", ["gone.txt", "No such file"]),
        ("ca_file: gone.pem", ["line 1", "gone.pem does not exist"]),
        ("max_pages: 0", ["more than 0"]),
        ("max_pages: 1.000", ["thousands"]),
        ("max_pages: 1e30", ["too large"]),
        ("delay: soon", ["not a duration"]),
        ("pdf: maybe", ["neither true nor false"]),
        ("page: 3", ["group of settings"]),
        ("delay: 1\npdf: true\ndelay: 2", ["line 3", "already set on line 1"]),
        ("max-pages: 1\nmax_pages: 2", ["line 2", "set twice"]),
        ("page:\n\twidth: 3", ["line 2", "Indent with spaces"]),
        ("pdf: true\noperator: 'open\ndelay: 1", ["line 2", "not valid YAML"]),
        ("pdf: true\n---\npdf: false", ["second document"]),
        ("operator: !!python/object/apply:os.getcwd []", ["YAML tag"]),
        ("a.org\nb.org", ["--seeds"]),
        ("<?xml version='1.0'?><beans/>", ["import-heritrix"]),
        ("extends: job.yaml", ["line 1", "cycle"]),
        ("extends: polit", ["Did you mean `polite`?"]),
        ("contact: https://www.example.com/about", ["placeholder"]),
        ("contact: ENTER_AN_URL_WITH_YOUR_CONTACT_INFO_HERE", ["not a URL"]),
        ("contact: me@library.example", ["belongs in `email`"]),
        ("email: Me <me@library.example>", ["not an e-mail address"]),
        ('user_agent: "a\\r\\nCookie: b"', ["one line"]),
        ('operator: "a\\nb"', ["one line"]),
        ("proxy: socks4://localhost:1080", ["only HTTP and SOCKS5 proxies"]),
        pytest.param(ALIAS_BOMB, ["aliases expand"], id="alias bomb"),
        pytest.param("rules: " + "[" * 50_000, ["nested more than"], id="deep nesting"),
    ],
)
def test_job_file_error_gives_location_and_hint(job, text, expected):
    message = get_load_error(job=job(text))
    assert [part for part in expected if part not in message] == [], message


@pytest.mark.parametrize(
    ("sources", "expected"),
    [
        ({"environ": {"BROWSERCRAWL_MAX_PAGE": "1"}}, "Did you mean BROWSERCRAWL_MAX_PAGES?"),
        ({"environ": {"BROWSERCRAWL_PAGE_TIMEOUT": "1"}}, "Did you mean BROWSERCRAWL_PAGE__TIMEOUT?"),
        ({"environ": {"BROWSERCRAWL_PAGE__WIDTH": "wide"}}, "BROWSERCRAWL_PAGE__WIDTH: page.width: `wide`"),
        ({"assignments": ["pdf"]}, "KEY=VALUE"),
        (
            {"assignments": ["page.widht=3"]},
            "--set: page.widht: there is no such setting. Did you mean `width`?",
        ),
        ({"values": {"max_pages": "many"}, "from_flags": True}, "--max-pages: `many` is not a whole number"),
        ({"values": {"seeds": ["seeds.txt"]}}, "--seeds"),
        ({"job": Path("/nowhere/job.yaml")}, "/nowhere/job.yaml: No such file"),
        ({"profile": "mobil"}, "Did you mean `mobile`?"),
    ],
)
def test_error_names_the_variable_or_flag(sources, expected):
    assert expected in get_load_error(**sources)


def test_urls_need_no_quotes_between_brackets(tmp_path):
    (tmp_path / "job.yaml").write_text("seeds: [https://a.example/, http://b.example:8080/c]")
    seeds = load_settings(job=tmp_path / "job.yaml").seeds
    assert [seed.url for seed in seeds] == ["https://a.example/", "http://b.example:8080/c"]


@pytest.mark.parametrize("page", ["behaviours: [{script: gone.js}]", "steps: [settle, uninstalled]"])
def test_a_stored_job_can_be_read_without_its_scripts_and_plug_ins(job, page):
    path = job(f"max_pages: 7\npage:\n  {page}\n")
    assert load_stored_settings(path).max_pages == 7
    assert "line 3" in get_load_error(job=path)
