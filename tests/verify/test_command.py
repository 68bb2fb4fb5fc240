import json
import os
import shutil
import socket

import pytest

from browsercrawl.archive.reader import Archive
from browsercrawl.cli import verify_runner
from browsercrawl.report.verification import Fixity, Verification
from tests.support.login_site import PASSWORD, LoginSite, contains_any_secret
from tests.support.mock_server import HTML, PIXEL, make_page
from tests.support.records import list_warc_files, read_records
from tests.verify import site
from tests.verify.record_removal import remove_records


@pytest.fixture(scope="module")
def origin(new_server):
    server = new_server()
    with socket.socket() as closed_socket:
        closed_socket.bind(("127.0.0.1", 0))
        site.build_site(server, closed_socket.getsockname()[1])
        yield server


@pytest.fixture(scope="module")
def crawl(cli, origin):
    options = ["--delay", 0, "--exclude", "/ads/", "--allow-private", "127.0.0.1/32"]
    return cli.crawl(origin.url(), *options).expect(0)


@pytest.fixture
def crawl_copy(crawl, tmp_path):
    return shutil.copytree(crawl.directory, tmp_path / "copy")


def run_verify(cli, *arguments, exit_code):
    return json.loads(cli.run("verify", *arguments, "--json").expect(exit_code).stdout)


def get_missing_paths(result, origin):
    """The paths of each bad page's missing resources."""
    return {
        page["url"].removeprefix(origin.origin): {
            item["url"].removeprefix(origin.origin) for item in page["missing"]
        }
        for page in result["pages"]
        if page["verdict"] == "bad"
    }


def test_intact_crawl_passes_without_network_requests(cli, crawl, origin, crawl_copy):
    request_count = len(origin.requests)
    result = run_verify(cli, crawl_copy, exit_code=0)
    assert len(origin.requests) == request_count
    pages = {page["url"].removeprefix(origin.origin): page for page in result["pages"]}
    assert len(pages) == result["pages_in_archive"] == 10
    for path in ("/app", "/busted", "/posted", "/streams", "/live"):
        assert pages[path]["text_lost"] == 0, pages[path]
    assert pages["/app"]["visual_difference"] == 0
    assert {item["url"].rpartition("/")[2] for item in pages["/dead"]["excused"]} == {"banner.png", "off.png"}
    assert result["fixity"]["records"] == len(crawl.records)
    assert (crawl_copy / "reports/verify.json").exists()
    assert (crawl_copy / result["report"]).exists()
    assert "2 good, 0 bad of 2 pages (a sample of 10)" in cli.run("verify", crawl_copy, "--sample", 2).stdout


def test_removed_resources_are_reported_then_patched(cli, origin, crawl_copy):
    removed_paths = ("/style.css", "/logo.png", "/app.js", "/data.json", "/fresh?topic=owls", "/report.pdf")
    remove_records(
        crawl_copy,
        lambda url, payload: (
            url.removeprefix(origin.origin).startswith(removed_paths)
            or (b"about elms" in payload and not url.startswith("urn:dom:"))
        ),
    )
    result = run_verify(cli, crawl_copy, exit_code=3)
    missing_paths = get_missing_paths(result, origin)
    (busted,) = missing_paths.pop("/busted")
    assert busted.startswith("/fresh?topic=owls&")
    assert missing_paths == {
        "/app": {"/style.css", "/logo.png", "/app.js"},
        "/dead": {"/style.css"},
        "/posted": {"/search"},
        "/report.pdf": {"/report.pdf"},
    }
    worst = result["pages"][0]
    assert all((crawl_copy / worst[image_key]).exists() for image_key in ("capture", "replay", "difference"))

    request_count = len(origin.requests)
    old_files = {file: file.read_bytes() for file in list_warc_files(crawl_copy)}
    stdout = cli.run("verify", crawl_copy, "--patch").expect(0).stdout
    assert "10 good, 0 bad" in stdout
    requested_paths = {request.path for request in origin.requests[request_count:]}
    assert requested_paths == {path.partition("?")[0] for path in removed_paths} | {"/search"}
    assert [request.path for request in origin.requests[request_count:]].count("/style.css") == 1
    assert all(file.read_bytes() == data for file, data in old_files.items())
    added = [record for record in read_records(crawl_copy) if record.file not in old_files]
    assert origin.url("/data.json") in {record.url for record in added if record.type == "response"}


def test_patch_obeys_job_settings(cli, server, new_server):
    private = new_server("127.0.0.2")
    server.add_response("/style.css", "p { color: red }", "text/css")
    server.add_response("/data.json", site.make_sentence_json("data"), "application/json")
    script = f"for (const url of ['/data.json', '/ads/1', '{private.url()}']) fetch(url);"
    script += "fetch('/vote', {method: 'POST', headers: {'Content-Type': 'application/json'}, body: '{}'})"
    seed = server.add_response(
        "/",
        f"{site.STYLESHEET_LINK}<noscript>Turn scripts on to read this</noscript><script>{script}</script>",
    )
    directory = cli.crawl(seed, "--render", "never", "--exclude", "/ads/").expect(0).directory
    remove_records(directory, lambda url, _: url.endswith("/style.css"), keep_index=True)
    del server.routes["/style.css"]
    server.requests.clear()

    result = run_verify(cli, directory, "--patch", exit_code=3)
    assert sorted(server.paths) == ["/data.json", "/style.css"]
    assert result["patched"] == [server.url("/data.json")]
    assert get_missing_paths(result, server) == {"/": {"/style.css", "/vote", private.url()}}
    assert not private.requests
    assert any("--allow-private" in remark for remark in result["remarks"])


def test_patch_accepts_allow_private(cli, server, new_server):
    image_url = new_server("127.0.0.2").add_response("/picture.png", PIXEL, "image/png")
    directory = cli.capture(server.add_response("/", f"<p>A picture<img src={image_url}>")).directory
    hint = ("--allow-private", "127.0.0.2/32")

    refused_output = cli.run("verify", directory, "--patch").expect(3).stdout
    assert " ".join(hint) in refused_output
    assert "To fetch the missing resources" not in refused_output
    assert "need --patch" in cli.run("verify", directory, *hint).expect(2).stderr
    assert run_verify(cli, directory, "--patch", *hint, exit_code=0)["patched"] == [image_url]
    assert "127.0.0.2" not in (directory / "job.yaml").read_text()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["nowhere"], "does not exist"),
        ([".", "--fixity-only", "--patch"], "cannot be combined"),
        ([".", "--sample", 0], "0"),
    ],
)
def test_wrong_usage_is_explained(cli, arguments, cause):
    assert cause in cli.run("verify", *arguments).expect(2).stderr


def test_patch_of_logged_in_recrawl_stores_no_secret(cli, server, tmp_path):
    login_site = LoginSite(server)
    login_site.image("photo.png")
    login_site.add_protected_route(
        "notes", lambda handler, _: handler.reply(site.make_sentence_json("members"), "application/json")
    )
    script = site.APPEND_TEXT_SCRIPT + "fetch('notes', {headers: {Id: '{sid}'}});"
    script += "fetch('notes?sid={sid}').then(r => r.json()).then(appendText)"
    login_site.page("", f"<img src='photo.png'><script>{script}</script>")
    (tmp_path / "job.json").write_text(json.dumps(login_site.job({"env": "WORD"})))
    options, password = ["--job", tmp_path / "job.json", "--delay", 0], {"WORD": PASSWORD}
    first = cli.crawl(login_site.seed, *options, "--render", "never", env=password).expect(0)
    second = cli.crawl(
        login_site.seed, *options, "--since", first.directory, "--set", "verify=true", env=password
    )
    assert "1 good, 0 bad" in second.expect(0).stdout
    assert second.find_records(f"{login_site.seed}photo.png", "revisit")

    remove_records(second.directory, lambda url, _: "notes" in url or url.endswith("photo.png"))
    patch = cli.run("verify", second.directory, "--patch", env=password).expect(0)
    assert f"{login_site.seed}notes?sid=REDACTED\n  {login_site.seed}photo.png" in patch.stdout
    results = (second.directory / "reports/verify.json").read_bytes()
    headers = repr([(record.fields, record.http) for record in read_records(second.directory)])
    assert not contains_any_secret(results + (headers + patch.output).encode(), login_site.issued_sessions)


def test_withheld_urls_are_reported(cli, server, tmp_path):
    login_site = LoginSite(server)
    login_site.page("", "<a href=account>Account</a>")
    login_site.page("account", "Your account<script>const token = '{sid}'</script>")
    account = f"{login_site.seed}account"
    (tmp_path / "job.json").write_text(json.dumps(login_site.job({"env": "WORD"})))
    crawl = cli.crawl(login_site.seed, "--job", tmp_path / "job.json", "--wacz", env={"WORD": PASSWORD})
    assert f"Affected URLs: {account}." in crawl.expect(0).stdout

    (wacz,) = crawl.directory.glob("*.wacz")
    stdout = cli.run("verify", wacz, "--fixity-only").expect(0).stdout.splitlines()
    assert stdout[1:] == ["Not signed", f"The package withholds records that hold a secret: {account}"]
    for pair in ((crawl.directory, wacz), (wacz, crawl.directory)):
        lines = map(json.loads, cli.run("diff", *pair, "--json").expect(0).stdout.splitlines())
        assert {item["url"]: item["change"] for item in lines} == {
            login_site.seed: "unchanged",
            account: "unreached",
        }


def test_damage_is_still_reported_after_patch(cli, origin, crawl_copy):
    (warc,) = list_warc_files(crawl_copy)
    data = bytearray(warc.read_bytes())
    damaged_urls = [
        origin.url("/app.js"),
        *(f"urn:{rendition_type}:{origin.url('/dead')}" for rendition_type in ("view", "text")),
    ]
    for url in damaged_urls:
        location = Archive(crawl_copy).history(url)[0].location
        data[location.offset + location.length // 2] ^= 0xFF
    warc.write_bytes(data)

    result = run_verify(cli, crawl_copy, "--patch", exit_code=1)
    assert (result["patched"], get_missing_paths(result, origin)) == (damaged_urls[:1], {})
    stdout = cli.run("verify", crawl_copy, "--fixity-only").expect(1).stdout
    assert "DAMAGED, 3 errors" in stdout
    assert all(f"record of {url}\n" in stdout for url in damaged_urls)
    assert len(json.loads((crawl_copy / "reports/verify.json").read_text())["pages"]) == 10


def test_json_log_format_applies_to_verify(cli, server):
    seed = server.add_response("/", make_page())
    crawl = cli.crawl(seed, "--render", "never", "--set", "verify=true", "--log-format", "json").expect(0)
    (event,) = [event for event in map(json.loads, crawl.stderr.splitlines()) if "verdict" in event]
    assert (event["level"], event["url"], event["verdict"]) == ("info", seed, "good")
    verify_run = cli.run("verify", crawl.directory, "--fixity-only", env={"BROWSERCRAWL_LOG_FORMAT": "json"})
    assert json.loads(verify_run.expect(0).stdout)["fixity"]["records"] == len(crawl.records)


def test_fixity_summary_pluralization():
    result = Verification("", Fixity(records=2, index_entries=1, revisits=1))
    assert next(verify_runner._format_fixity(result)) == "Fixity: OK (2 records, 1 index entry, 1 revisit)"


def test_lost_page_stays_bad_until_refetched(cli, server):
    media_types = {"/gone": HTML, "/moved": HTML, "/file": "text/plain"}
    seed = server.add_response("/", make_page())

    def add_routes():
        return [
            server.add_response(path, f"The words of {path}", media_type)
            for path, media_type in media_types.items()
        ]

    directory = cli.capture(seed, *add_routes(), "--render", "never", "--delay", 0).expect(0).directory
    remove_records(directory, lambda url, _: url.endswith(tuple(media_types)))
    del server.routes["/gone"], server.routes["/file"]
    server.redirect("/moved", "/")

    assert get_missing_paths(run_verify(cli, directory, "--patch", exit_code=3), server) == {
        path: {path} for path in media_types
    }
    add_routes()
    assert len(run_verify(cli, directory, "--patch", exit_code=0)["patched"]) == 3


@pytest.mark.parametrize("is_deleted", [True, False])
def test_resume_restores_lost_text_after_patch(cli, server, is_deleted):
    seed = server.add_response("/", "<p>Words worth keeping")
    directory = cli.capture(seed, "--render", "never").expect(0).directory
    (warc,) = list_warc_files(directory)
    if is_deleted:
        warc.unlink()
    else:
        os.truncate(warc, Archive(directory).history(seed)[0].location.offset + 9)
    hint = f"`browsercrawl resume {directory}`"

    stdout = cli.run("verify", directory).expect(1).stdout
    assert hint in stdout
    assert "--patch" not in stdout
    assert hint in cli.run("verify", directory, "--patch").stdout
    assert Archive(directory).find(seed).status == 200
    cli.run("resume", directory).expect(0)
    assert Archive(directory).rendition("text", seed).text() == "Words worth keeping"
    cli.run("verify", directory, "--fixity-only").expect(0)
