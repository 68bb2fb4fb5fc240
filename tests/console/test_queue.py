"""Jobs as processes, through the API."""

import base64
import os
import threading

from tests.console.console_client import CONTACT, ConsoleClient
from tests.support.archive_builder import write_crawl
from tests.support.mock_server import make_link_page
from tests.support.waiting import wait_until


def add_blocking_route(server, path, body):
    """Add a route that responds only after the returned event is set."""
    release = threading.Event()
    server.routes[path] = lambda handler: release.wait() and handler.reply(body)
    return release


def test_queue_state_survives_console_restart(console, server):
    release = add_blocking_route(server, "/slow", make_link_page())
    running = console.submit_job("Running", server.url("/slow"))
    wait_until(lambda: server.get_requests("/slow"))
    dropped, second = (
        console.submit_job(name, server.add_response("/quick", make_link_page())) for name in ("Same", "Same")
    )
    console.call_api("PUT", f"/jobs/{second}/position", position=1)
    console.call_api("PUT", "/queue", is_held=True)

    console.stop()
    console.start()
    assert console.get_job(running)["state"] == "running"
    release.set()
    wait_until(lambda: console.get_job(running)["state"] == "finished")
    assert console.call_api("GET", "/queue") == {
        "is_held": True,
        "pending": [second, dropped],
        "counts": {"pending": 2, "finished": 1},
    }

    console.call_api("DELETE", f"/jobs/{dropped}")
    edited = {
        "seeds": [server.add_response("/edited", make_link_page())],
        "contact": CONTACT,
        "render": "never",
    }
    console.call_api("PUT", f"/jobs/{second}", name="Edited", settings=edited)
    console.call_api("PUT", "/queue", is_held=False)
    assert console.wait_for_job(second)["counts"]["complete"] == 1
    assert "/edited" in server.paths
    assert "/quick" not in server.paths
    assert console.client.delete(f"/api/jobs/{second}").status_code == 409


def test_terminated_job_resumes_without_exposing_password(console, server):
    basic, release = "Basic " + base64.b64encode(b"me:open-sesame").decode(), threading.Event()

    def require_basic_auth(handler):
        if handler.headers["Authorization"] != basic:
            return handler.reply("", status=401, headers={"WWW-Authenticate": 'Basic realm="in"'})
        return release.wait() and handler.reply(make_link_page("/in/next"))

    server.routes["/in/"] = server.routes["/in/next"] = require_basic_auth
    job = console.submit_job("Private", server.url("/in/").replace("//", "//me:open-sesame@"))
    wait_until(lambda: server.get_requests("/in/"))
    console.call_api("POST", f"/jobs/{job}/control", action="terminate")
    wait_until(lambda: console.call_api("GET", f"/jobs/{job}/logs/output?regex=Finishing")["lines"])
    release.set()
    assert console.wait_for_job(job)["state"] == "stopped"

    assert "Forget passwords" in console.client.get(f"/jobs/{job}").text
    console.stop()
    console.start()
    console.call_api("POST", f"/jobs/{job}/control", action="resume")
    assert console.wait_for_job(job)["state"] == "finished"
    assert server.get_requests("/in/next")[-1].headers["Authorization"] == basic
    for path in (f"/api/jobs/{job}/settings", f"/api/jobs/{job}/files/job.yaml", f"/new/job?job={job}"):
        assert "open-sesame" not in console.client.get(path).raise_for_status().text
    assert "private_seeds: false" in (console.root / job / "job.yaml").read_text()

    assert not list(console.state_home.rglob("*.json"))
    assert "Forget passwords" not in console.client.get(f"/jobs/{job}").text
    for path, body in (("control", {"action": "resume"}), ("tasks", {"task": "patch"})):
        response = console.client.post(f"/api/jobs/{job}/{path}", json=body)
        assert response.status_code == 409
        assert "passwords were erased" in response.text
    assert not [
        path for path in console.root.rglob("*") if path.is_file() and b"open-sesame" in path.read_bytes()
    ]


def test_patch_uses_current_permissions(cli, server, tmp_path):
    with ConsoleClient(cli, tmp_path, "--allow-private", "127.0.0.1/32") as console:
        console.wait_for_job(job := console.submit_job("Inside", server.add_response("/", make_link_page())))
    with ConsoleClient(cli, tmp_path) as console:
        assert "--allow-private" in console.client.post(f"/api/jobs/{job}/tasks", json={"task": "patch"}).text


def test_wacz_is_outdated_only_after_new_records(console, cli, server):
    server.add_response("/next", make_link_page())
    console.wait_for_job(
        job := console.submit_job(
            "Packaged", server.add_response("/", make_link_page("/next")), wacz=True, max_pages=1
        )
    )
    os.utime(next((console.root / job).glob("*.wacz")), (1, 1))
    assert "has changed since" not in console.client.get(f"/jobs/{job}/archive").text

    cli.run("resume", console.root / job, "--max-pages=2", "--set=wacz=false").expect(0)
    assert "has changed since" in console.client.get(f"/jobs/{job}/archive").text


def test_private_seed_is_blocked_when_private_seeds_is_false(cli, server):
    run = cli.crawl(
        server.add_response("/", make_link_page()), "--render=never", "--set=private_seeds=false"
    ).expect(1)
    assert "--allow-private" in run.output
    assert not server.requests


def test_console_controls_crawl_started_from_cli(console, cli, server):
    release = add_blocking_route(server, "/", make_link_page("/kept", "/excluded"))
    with cli.start("crawl", server.url(), "--render=never", "--delay=0", cwd=console.root) as process:
        try:
            wait_until(lambda: server.get_requests("/"))
            (job,) = (
                status["id"] for status in console.call_api("GET", "/jobs") if status["state"] == "running"
            )
            rejected_response = console.client.patch(
                f"/api/jobs/{job}/settings", json={"settings": {"seeds": ["http://127.0.0.2/"]}}
            )
            change = {"seeds": [server.add_response("/added", make_link_page())], "exclude": ["excluded"]}
            console.call_api("PATCH", f"/jobs/{job}/settings", settings=change)
            wait_until(lambda: server.get_requests("/added"))
        finally:
            release.set()
            process.communicate()
    assert rejected_response.json()["problems"][0]["field"] == "seeds[1]"
    assert console.get_job(job)["state"] == "finished"
    assert "/kept" in server.paths
    assert "excluded" in console.call_api("GET", f"/jobs/{job}/why?url={server.url('/excluded')}")["reason"]
    assert [
        page["url"] for page in console.call_api("GET", f"/jobs/{job}/pages?search=ADDED")["pages"]
    ] == change["seeds"]


def test_job_that_fails_to_start_shows_error(console, server):
    write_crawl(console.root / "earlier", [])  # an allowed path, but not a cookie file
    job = console.submit_job("Broken", server.url(), cookies=str(console.root / "earlier"))
    assert console.wait_for_job(job)["state"] == "failed"
    assert "Error:" in console.client.get(f"/jobs/{job}").text
    for tab in ("edit", "pages", "logs", "why?url=site.test", "archive"):
        assert console.client.get(f"/jobs/{job}/{tab}").status_code == 200


def test_missing_required_settings_are_reported(console):
    response = console.client.post("/api/jobs", json={"name": "Empty", "settings": {}})
    assert [problem["field"] for problem in response.json()["problems"]] == ["seeds", "contact"]
