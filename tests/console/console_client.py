"""`browsercrawl serve` as a process, and a client of its API."""

from contextlib import suppress

import httpx
import psutil

from tests.support.waiting import wait_until

ADMIN = ("curator", "a long: password")
CONTACT = "https://archive.test/crawling"


class ConsoleClient:
    def __init__(self, cli, root, *options):
        self.root, self._cli, self._options = root, cli, options
        self._orphaned_processes = []
        self.state_home = root.with_name(f"{root.name}-state")

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        for process in self._orphaned_processes:
            with suppress(psutil.Error):
                process.kill()

    def start(self):
        environment = {"BROWSERCRAWL_ADMIN": ":".join(ADMIN), "XDG_STATE_HOME": str(self.state_home)}
        self._process = self._cli.start(
            "serve", "--port=0", "--dir", self.root, *self._options, env=environment
        )
        self.url = self._process.stdout.readline().strip().removesuffix("/")
        assert self.url, self._process.stderr.read()
        self.client = httpx.Client(base_url=self.url, auth=ADMIN, timeout=120, trust_env=False)

    def stop(self):
        self._orphaned_processes += psutil.Process(self._process.pid).children(recursive=True)
        self.client.close()
        self._process.terminate()
        assert "Traceback" not in (errors := self._process.communicate()[1]), errors

    def call_api(self, method, path, **body):
        response = self.client.request(method, f"/api{path}", json=body or None)
        assert response.is_success, response.text
        return response.json() if response.content else None

    def submit_job(self, name, *seeds, **settings):
        """Queues a job that needs no browser, and returns its ID."""
        settings = {"seeds": seeds, "contact": CONTACT, "render": "never", "delay": 0} | settings
        return self.call_api("POST", "/jobs", name=name, settings=settings)["id"]

    def get_job(self, job):
        return self.call_api("GET", f"/jobs/{job}")

    def wait_for_job(self, job):
        wait_until(lambda: self.get_job(job)["state"] in ("finished", "stopped", "failed"))
        wait_until(lambda: self.get_job(job)["exit_code"] is not None)
        return self.get_job(job)
