"""Authentication, origin checks and path confinement."""

import re
import ssl
import sys
from unittest.mock import Mock

import httpx
import pytest
from click.testing import CliRunner
from fastapi.routing import iter_route_contexts

from browsercrawl.cli import main
from browsercrawl.console.app import create_app
from browsercrawl.console.auth import MAX_FAILED_LOGINS
from tests.console.console_client import ADMIN
from tests.support.archive_builder import make_page_result, write_crawl

LOGIN_FORM = {"login": ADMIN[0], "password": ADMIN[1]}


def create_anonymous_client(console, address="127.0.0.1"):
    return httpx.Client(
        base_url=console.url, transport=httpx.HTTPTransport(local_address=address), timeout=120
    )


@pytest.fixture(scope="module")
def crawl(console):
    return write_crawl(console.root / "made-elsewhere", [], [make_page_result("http://127.0.0.1/")])


def test_non_public_routes_require_authentication(console, crawl):
    routes = {
        (method, re.sub(r"\{.*?\}", crawl.path.name, route.path))
        for route in iter_route_contexts(create_app(*[Mock()] * 5).routes)
        for method in route.methods or ()
    } | {("GET", "/static/console.js"), ("GET", "/no-such-page")}
    with create_anonymous_client(console) as client:
        public_routes = {route for route in routes if client.request(*route).status_code != 401}
        assert client.get("/new", headers={"Accept": "text/html"}).headers["Location"] == "/login?next=%2Fnew"
    assert len(routes) > 40
    assert public_routes == {("GET", "/login"), ("GET", "/health")}


def test_logout_invalidates_session(console):
    with create_anonymous_client(console) as client:
        response = client.post("/login?next=//elsewhere.test/", data=LOGIN_FORM)
        assert response.headers["Location"] == "/"
        assert {"httponly", "samesite=strict"} <= set(response.headers["Set-Cookie"].lower().split("; "))
        assert client.get("/api/jobs").status_code == 200
        client.post("/logout", headers={"Origin": console.url})
        assert client.cookies
        assert client.get("/api/jobs").status_code == 401


@pytest.mark.parametrize("origin", ["http://127.0.0.1:1", "https://elsewhere.test", "null", None])
def test_cross_origin_write_with_session_is_rejected(console, origin):
    with create_anonymous_client(console) as client:
        client.post("/login", data=LOGIN_FORM)
        headers = {"Origin": origin} if origin else {}
        assert client.put("/api/queue", json={"is_held": True}, headers=headers).status_code == 403
    assert not console.call_api("GET", "/queue")["is_held"]


def test_cross_origin_write_with_basic_auth_is_rejected(console):
    response = console.client.put(
        "/api/queue", json={"is_held": True}, headers={"Origin": "http://127.0.0.1:1"}
    )
    assert response.status_code == 403


@pytest.mark.parametrize("host", ["rebound.test", "127.0.0.1.rebound.test:8080", "replay.localhost"])
def test_unknown_host_header_is_rejected(console, host):
    assert console.client.get("/login", headers={"Host": host}).status_code == 400


def test_failed_logins_lock_out_client(console):
    with create_anonymous_client(console, "127.0.0.2") as client:
        for number in range(MAX_FAILED_LOGINS // 2):
            assert client.get("/api/jobs", auth=(ADMIN[0], str(number))).status_code == 401
            assert client.post("/login", data=LOGIN_FORM | {"password": number}).status_code == 401
        assert (
            client.get("/api/jobs", auth=ADMIN, headers={"X-Forwarded-For": "127.0.0.3"}).status_code == 429
        )
        assert client.post("/login", data=LOGIN_FORM).status_code == 429
    assert console.client.get("/api/jobs").status_code == 200


def test_path_traversal_is_rejected(console, crawl, tmp_path):
    outside = write_crawl(tmp_path / "outside", [])
    (console.root / "linked").symlink_to(outside.path)
    crawl.log_directory.mkdir()
    (crawl.log_directory / "crawl.log").symlink_to(outside.job_file)
    console.call_api("PUT", "/queue", is_held=False)  # creates .console/records.json
    files = "made-elsewhere/files"
    assert console.client.get(f"/api/jobs/{files}/job.yaml").status_code == 200
    for path in (
        f"{files}/..%2F.console%2Frecords.json",
        f"{files}/{outside.job_file}",
        f"{files}/logs/crawl.log",
        f"{files}/%00",
        "made-elsewhere/logs/crawl",
        "linked/files/job.yaml",
        ".console/files/records.json",
        "%2E%2E/files/job.yaml",
    ):
        assert console.client.get(f"/api/jobs/{path}").status_code == 404, path


def test_served_crawl_files_cannot_run_scripts(console, crawl):
    crawl.report_directory.mkdir()
    headers_by_file = {}
    for name in ("index.html", "other.html", "picture.svg", "dom.html.txt"):
        (crawl.report_directory / name).write_text("<script>alert(1)</script>")
        headers_by_file[name] = console.client.get(f"/api/jobs/made-elsewhere/files/reports/{name}").headers
    assert re.search(
        r"script-src 'sha256-\S+';", headers_by_file.pop("index.html")["Content-Security-Policy"]
    )
    for headers in headers_by_file.values():
        assert headers["Content-Security-Policy"].startswith("sandbox;")
        assert headers["Content-Type"].startswith(("text/plain", "application/octet-stream"))


def test_api_docs_load_no_external_resources(console):
    paths, docs = console.call_api("GET", "/openapi.json")["paths"], console.client.get("/docs").text
    assert "/api/jobs/{job}/control" in paths
    assert all(path in docs for path in paths)
    assert not re.search(r"(src|href)=\"(https?:)?//", docs)


def test_second_console_on_same_directory_is_rejected(console, cli):
    assert "in use by process" in cli.run("serve", "--port=0", "--dir", console.root).expect(2).stderr


def test_generated_password_signs_in_over_tls(cli, authority):
    with cli.start("serve", "--port=0", "--certificate", authority.issue_pem()) as process:
        try:
            url = process.stdout.readline().strip()
            password = next(line for line in process.stderr if "password" in line).split()[-1]
            with httpx.Client(
                base_url=url, verify=ssl.create_default_context(cafile=authority.ca_file), trust_env=False
            ) as client:
                response = client.post("/login", data={"login": "admin", "password": password}, timeout=120)
        finally:
            process.terminate()
    assert url.startswith("https://127.0.0.1:")
    assert "Secure" in response.headers["Set-Cookie"]


def test_missing_console_extra_is_reported(monkeypatch):
    monkeypatch.setitem(sys.modules, "fastapi", None)
    assert 'pip install ".[console]"' in CliRunner().invoke(main, ["serve"]).output


def test_empty_admin_password_is_rejected():
    assert CliRunner().invoke(main, ["serve", "--admin", "admin:"]).exit_code == 2
