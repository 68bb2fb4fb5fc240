"""Secrets and members' content across runs, processes and recrawls."""

import json
import stat

from tests.support.login_site import LoginSite, contains_any_secret, unpack_recursively
from tests.support.mock_server import JSON
from tests.support.services import BUCKET

NO_BROWSER_OPTIONS = ("--render", "never", "--delay", 0)


def find_leaks(paths, values):
    files = (path for path in paths if path.is_file())
    return [
        name
        for path in files
        for name, data in unpack_recursively(path.name, path.read_bytes())
        if contains_any_secret(data, values)
    ]


def test_export_redacts_tokens_of_all_runs_and_workers(cli, server, tmp_path):
    members = LoginSite(server)
    tokens = [f"q7Lm2Xv9Rt4Kp8Wz{index:03}" for index in range(80)]
    server.add_response(
        "/members/early", f"<title>{tokens[0]}</title><a href=issue>issue</a> <a href=plain>plain</a>"
    )
    server.add_response("/members/plain", "Plain text")
    body = json.dumps([{"access_token": token} for token in tokens])
    members.add_protected_route("issue", lambda handler, _: handler.reply(body, JSON))
    cookies = f"cookies={members.write_cookies_txt(tmp_path / 'cookies.txt')}"
    output_directory = tmp_path / "out"
    cli.crawl(
        f"{members.seed}early", *NO_BROWSER_OPTIONS, "--set", cookies, "--max-pages", 1, out=output_directory
    )
    assert not server.get_requests("/members/issue")
    cli.run("resume", output_directory, "--max-pages", 9, "--processes", 2).expect(0)
    cli.run("export", output_directory, "--out", tmp_path / "shared.wacz").expect(0)
    shared = [
        tmp_path / "shared.wacz",
        output_directory / "pages.jsonl",
        output_directory / "reports/index.html",
    ]
    assert find_leaks(shared, tokens) == []
    assert find_leaks(shared[:1], ["Plain text"])


def test_anonymous_recrawl_takes_nothing_from_a_logged_in_crawl(cli, server, tmp_path):
    members, validator = LoginSite(server), {"ETag": '"v1"'}

    def serve_home(handler):  # without Vary, so only the crawler can tell the two responses apart
        if handler.headers["If-None-Match"]:
            return handler.send_headers(304, validator)
        is_member = members.get_session(handler)
        body = "<title>Board minutes</title><a href=merger-plan>plan</a>" if is_member else "Public teaser"
        return handler.reply(body, headers=validator)

    server.routes["/members/"] = serve_home
    server.add_response("/members/merger-plan", "<title>Board minutes</title>")
    cookies = f"cookies={members.write_cookies_txt(tmp_path / 'cookies.txt')}"
    old = (
        cli.crawl(members.seed, *NO_BROWSER_OPTIONS, "--set", cookies, out=tmp_path / "old")
        .expect(0)
        .directory
    )
    new = (
        cli.crawl(members.seed, *NO_BROWSER_OPTIONS, "--since", old, "--wacz", out=tmp_path / "new")
        .expect(0)
        .directory
    )
    assert find_leaks(new.rglob("*"), ["Board minutes", "merger-plan", *members.issued_sessions]) == []
    assert "Public teaser" in (new / "changes.jsonl").read_text()
    assert [stat.S_IMODE(path.stat().st_mode) for path in (new, new / "new.wacz")] == [0o700, 0o600]


def test_password_equal_to_port_does_not_corrupt_reports(cli, server, tmp_path):
    seed = server.add_response("/", "Text").replace("//", f"//ann:{server.server_port}@")
    output_directory = cli.crawl(seed, *NO_BROWSER_OPTIONS, out=tmp_path / "out").expect(0).directory
    assert f"127.0.0.1:{server.server_port}" in (output_directory / "reports/hosts-report.txt").read_text()
    assert json.loads((output_directory / "pages.jsonl").read_text())["url"] == server.url()


def test_export_from_s3_redacts_tokens(cli, server, s3, tmp_path):
    members, token, bucket_url = LoginSite(server), "q7Lm2Xv9Rt4Kp8Wz", f"s3://{BUCKET}/late-token"
    server.add_response("/members/", f"{token} <a href=issue>issue</a>")
    members.add_protected_route(
        "issue", lambda handler, _: handler.reply(json.dumps({"access_token": token}), JSON)
    )
    cookies = f"cookies={members.write_cookies_txt(tmp_path / 'cookies.txt')}"
    arguments = ("crawl", members.seed, *NO_BROWSER_OPTIONS, "--set", cookies, "--out", bucket_url)
    cli.run(*arguments, cwd=tmp_path, env=s3.environment).expect(0)
    (other_directory := tmp_path / "other").mkdir()
    cli.run("export", bucket_url, "--out", "all.wacz", cwd=other_directory, env=s3.environment).expect(0)
    assert find_leaks([other_directory / "all.wacz"], [token]) == []
    assert find_leaks([other_directory / "all.wacz"], ["withheld: "])
