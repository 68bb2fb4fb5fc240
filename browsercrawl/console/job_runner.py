"""Runs queued crawls and archive tasks, each as a detached process that outlives the console."""

import json
import logging
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

from browsercrawl.console.cli_process import spawn_cli
from browsercrawl.console.permissions import Permissions
from browsercrawl.console.store import ConsoleState, ConsoleStore, ProcessRecord, StateConflictError
from browsercrawl.console.submission import parse_submission
from browsercrawl.errors import BrowsercrawlError, UsageError
from browsercrawl.storage.directory import is_locked
from browsercrawl.storage.files import wrap_write_errors

CRAWL_ACTION = "crawl"
TASK_ARGUMENTS = {
    "verify": ["verify"],
    "patch": ["verify", "--patch"],
    "report": ["report"],
    "export": ["export"],
}
_NETWORK_ACTIONS = (CRAWL_ACTION, "patch")  # these send requests to the site, so they need the passwords
_POLL_INTERVAL = 0.25
_ERROR_RETRY_DELAY = 5


class JobRunner:
    def __init__(self, store: ConsoleStore, permissions: Permissions) -> None:
        self._store, self._permissions = store, permissions
        self._children: dict[str, subprocess.Popen[bytes]] = {}

    @contextmanager
    def run_in_background(self) -> Iterator[None]:
        stop_event = threading.Event()
        thread = threading.Thread(target=self._poll_queue, args=(stop_event,), name="queue")
        thread.start()
        try:
            yield
        finally:
            stop_event.set()
            thread.join()

    def is_busy(self, job_id: str) -> bool:
        process = self._store.state.processes.get(job_id)
        return bool(process and process.is_running) or is_locked(self._store.get_crawl_directory(job_id))

    def check_idle(self, job_id: str) -> None:
        if job_id in self._store.state.pending or self.is_busy(job_id):
            raise StateConflictError("This job is queued or running. Wait for it to end, or terminate it.")

    def check_can_sign_in(self, job_id: str) -> None:
        if self._store.get_missing_passwords(job_id):
            raise StateConflictError("This job's passwords were erased. Enter them again on the job's page.")

    def start_task(self, job_id: str, task: str) -> None:
        with self._store.update_state() as state:
            self.check_idle(job_id)
            if task in _NETWORK_ACTIONS:
                self.check_can_sign_in(job_id)
            arguments = [*TASK_ARGUMENTS[task], str(self._store.get_started_crawl(job_id).path)]
            self._start_process(
                state,
                job_id,
                task,
                arguments + (self._build_restriction_arguments(job_id) if task in _NETWORK_ACTIONS else []),
            )

    def terminate_job(self, job_id: str) -> bool:
        """Send SIGTERM, which stops a crawl gracefully. Return False if the job has no console process."""
        record = self._store.state.processes.get(job_id)
        if process := record and _find_live_process(record):
            with suppress(psutil.NoSuchProcess):
                process.terminate()
        return bool(process)

    def _poll_queue(self, stop_event: threading.Event) -> None:
        while not stop_event.wait(_POLL_INTERVAL):
            try:
                self._record_exits()
                if self._get_next_job(self._store.state):
                    self._start_next_job()
            except (BrowsercrawlError, OSError) as error:  # may be temporary, such as a full disk
                logging.getLogger(__name__).error("Cannot process the job queue: %s", error)
                stop_event.wait(_ERROR_RETRY_DELAY)

    def _record_exits(self) -> None:
        for job_id, process in self._store.state.processes.items():
            child = self._children.get(job_id)
            if process.is_running and (
                child.poll() is not None if child else not _find_live_process(process)
            ):
                with self._store.update_state() as state:
                    state.processes[job_id].is_running = False
                    state.processes[job_id].exit_code = child.returncode if child else None
                    self._children.pop(job_id, None)

    def _get_next_job(self, state: ConsoleState) -> str | None:
        is_crawling = any(
            process.is_running and process.action == CRAWL_ACTION for process in state.processes.values()
        )
        return None if state.is_held or is_crawling else next(iter(state.pending), None)

    def _start_next_job(self) -> None:
        with self._store.update_state() as state:
            if job_id := self._get_next_job(state):
                state.pending.remove(job_id)
                try:
                    self._start_process(state, job_id, CRAWL_ACTION, self._build_crawl_arguments(job_id))
                except UsageError as error:
                    self._store.get_output_file(job_id).write_text(f"Error: {error}\n", "utf-8")
                    state.processes[job_id] = ProcessRecord(action=CRAWL_ACTION, exit_code=error.exit_code)

    def _build_crawl_arguments(self, job_id: str) -> list[str]:
        directory, file = self._store.get_crawl_directory(job_id), self._store.get_submitted_file(job_id)
        arguments = ["crawl", f"--job={file}", f"--out={directory.path}"]
        if directory.job_file.exists():
            arguments = ["resume", "--retry", str(directory.path)]
        return arguments + self._build_restriction_arguments(job_id)

    def _build_restriction_arguments(self, job_id: str) -> list[str]:
        """Recheck a submitted job, since the permissions may have changed. Raises UsageError."""
        if not (file := self._store.get_submitted_file(job_id)).exists():
            return []
        parse_submission(file.read_text("utf-8"), self._permissions, self._store)
        networks = json.dumps([*map(str, self._permissions.networks)])
        return ["--set=private_seeds=false", f"--set=allow_private={networks}"]

    def _start_process(self, state: ConsoleState, job_id: str, action: str, arguments: list[str]) -> None:
        output_path = self._store.get_output_file(job_id)
        passwords = (
            self._store.get_passwords(self._store.get_job_file(job_id)) if action in _NETWORK_ACTIONS else {}
        )
        with wrap_write_errors(output_path), output_path.open("wb") as output:
            child = self._children[job_id] = spawn_cli(
                arguments,
                stdout=output,
                stderr=output,
                cwd=self._store.root,
                extra_environment=passwords,
                detach=True,
            )
        if action in _NETWORK_ACTIONS:
            state.awaiting_command.discard(job_id)
        started = psutil.Process(child.pid).create_time()
        state.processes[job_id] = ProcessRecord(
            action=action, pid=child.pid, started=started, is_running=True
        )


def _find_live_process(record: ProcessRecord) -> psutil.Process | None:
    """Return the process if it is still running. Its start time is compared, since PIDs are reused."""
    with suppress(psutil.Error):
        process = psutil.Process(record.pid)
        is_same = record.is_running and abs(process.create_time() - record.started) < 2
        if is_same and process.status() != psutil.STATUS_ZOMBIE:
            return process
    return None
