"""API routes that create, queue and control jobs."""

from collections import Counter
from dataclasses import dataclass
from typing import Annotated, Literal

from fastapi import APIRouter, Body
from pydantic import BaseModel, ConfigDict, Field, StringConstraints

from browsercrawl.console.dependencies import PermissionsDep, RunnerDep, StoreDep
from browsercrawl.console.job_runner import JobRunner
from browsercrawl.console.job_status import (
    ACTIVE_STATES,
    Job,
    JobState,
    Progress,
    get_job_progress,
    get_job_status,
    load_cached_settings,
)
from browsercrawl.console.store import ConsoleState, ConsoleStore, JobLabel, StateConflictError
from browsercrawl.console.submission import (
    SettingValues,
    Submission,
    get_non_default_values,
    locate_missing_passwords,
    parse_submission,
)
from browsercrawl.crawl.control import ControlCommand, change_job, send_command
from browsercrawl.errors import UsageError
from browsercrawl.settings.secrets import MAX_SECRET_BYTES
from browsercrawl.util import urls

router = APIRouter(tags=["Jobs"])
Password = Annotated[str, StringConstraints(min_length=1, max_length=MAX_SECRET_BYTES, pattern=r"^[^\x00]*$")]


class SettingsRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    settings: SettingValues | str
    """A job file's values, or its YAML text. `extends` names a profile."""


class JobForm(SettingsRequest):
    name: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]
    description: str = Field("", max_length=5000)


@dataclass(frozen=True)
class Queue:
    is_held: bool
    pending: list[str]
    counts: dict[JobState, int]


@router.get("/jobs")
def list_jobs(store: StoreDep) -> list[Job]:
    """List all jobs, most recently active first."""
    jobs = (get_job_status(store, job) for job in store.list_job_ids())
    return sorted(jobs, key=lambda job: job.changed, reverse=True)


@router.post("/jobs", status_code=201)
def create_job(store: StoreDep, permissions: PermissionsDep, form: JobForm) -> Job:
    """Append a new job to the queue. `seeds` and `contact` are required."""
    submission = parse_submission(form.settings, permissions, store).check_required_settings()
    with store.update_state() as state:
        state.pending.append(job := store.generate_job_id(form.name))
        _save_job(store, state, job, form, submission)
    return read_job(store, job)


@router.get("/jobs/{job}")
def read_job(store: StoreDep, job: str) -> Job:
    """Get a job's state and page counts."""
    return get_job_status(store, job)


@router.put("/jobs/{job}")
def edit_job(store: StoreDep, runner: RunnerDep, permissions: PermissionsDep, job: str, form: JobForm) -> Job:
    """Replace a job that has not started. A job that failed to start is queued again."""
    submission = parse_submission(form.settings, permissions, store).check_required_settings()
    with store.update_state() as state:
        _check_not_started(store, runner, job)
        state.pending += [job] * (job not in state.pending)
        _save_job(store, state, job, form, submission)
    return read_job(store, job)


@router.delete("/jobs/{job}", status_code=204)
def delete_job(store: StoreDep, runner: RunnerDep, job: str) -> None:
    """Delete a job that has not started. The console never deletes a crawl."""
    with store.update_state() as state:
        _check_not_started(store, runner, job)
        state.pending = [job_id for job_id in state.pending if job_id != job]
        del state.labels[job]
        state.processes.pop(job, None)
        store.get_output_file(job).unlink(missing_ok=True)
        store.get_submitted_file(job).unlink(missing_ok=True)


@router.delete("/jobs/{job}/passwords", status_code=204)
def forget_passwords(store: StoreDep, runner: RunnerDep, job: str) -> None:
    """Erase a job's stored passwords. The job and its copies can then no longer sign in."""
    with store.update_state() as state:
        runner.check_idle(job)
        store.forget_passwords(state, job)


@router.get("/jobs/{job}/passwords")
def list_missing_passwords(store: StoreDep, job: str) -> list[str]:
    """List the settings whose erased passwords are needed to resume or patch the job."""
    return list(locate_missing_passwords(store, job))


@router.put("/jobs/{job}/passwords", status_code=204)
def set_passwords(store: StoreDep, job: str, passwords: Annotated[dict[str, Password], Body()]) -> None:
    """Re-enter erased passwords, keyed by setting. They are kept until the next resume or patch ends."""
    with store.update_state() as state:
        names = locate_missing_passwords(store, job)
        if passwords.keys() != names.keys():
            raise UsageError(f"Send exactly the missing passwords: {', '.join(names) or 'there are none'}.")
        state.passwords |= {names[setting]: password for setting, password in passwords.items()}
        state.awaiting_command.add(job)


@router.get("/jobs/{job}/settings")
def read_settings(store: StoreDep, job: str) -> SettingValues:
    """Get the job's non-default settings, in the form that `POST /api/jobs` accepts."""
    return get_non_default_values(load_cached_settings(store.get_job_file(job)))


@router.patch("/jobs/{job}/settings", status_code=204)
def change_settings(store: StoreDep, permissions: PermissionsDep, job: str, change: SettingsRequest) -> None:
    """Add `seeds` or `exclude` patterns to a started crawl, or change its `pace` or `limits`."""
    directory, settings = (
        store.get_started_crawl(job),
        parse_submission(change.settings, permissions, store).settings,
    )
    # A crawl started from the command line allows private seeds, so new ones are resolved here.
    if load_cached_settings(directory.job_file).private_seeds:
        for host in {urls.split_url(seed.url).host for seed in settings.seeds}:
            if reason := permissions.get_hostname_error(host):
                raise UsageError(f"seeds: {reason}.")
    with store.update_state():
        change_job(directory, settings)


@router.get("/jobs/{job}/progress")
def read_progress(store: StoreDep, job: str) -> Progress:
    """Get the page rate, the estimated time left, each host's queue and the newest pages."""
    return get_job_progress(store.get_crawl_directory(job), read_job(store, job))


@router.post("/jobs/{job}/control", status_code=204)
def control_job(
    store: StoreDep,
    runner: RunnerDep,
    job: str,
    action: Annotated[Literal["pause", "continue", "terminate", "resume"], Body(embed=True)],
) -> None:
    """Control a job. Pages in progress finish first. `resume` requeues it and retries failed pages."""
    directory = store.get_crawl_directory(job)
    if action in ("pause", "continue"):
        if read_job(store, job).state not in ("running", "paused"):
            raise StateConflictError("This job is not running.")
        send_command(directory, ControlCommand(action))
        return
    with store.update_state() as state:
        if action == "resume":
            runner.check_idle(job)
            runner.check_can_sign_in(job)
            state.pending.append(job)
        elif job in state.pending:
            state.pending.remove(job)
        elif not runner.terminate_job(job):
            if read_job(store, job).state not in ACTIVE_STATES:
                raise StateConflictError("This job is not running.")
            send_command(directory, ControlCommand.STOP)


@router.put("/jobs/{job}/position", status_code=204)
def move_job(store: StoreDep, job: str, position: Annotated[int, Body(embed=True, ge=1, le=10**9)]) -> None:
    """Move a pending job. Position 1 runs next."""
    with store.update_state() as state:
        if job not in state.pending:
            raise StateConflictError("This job is not in the queue.")
        state.pending.remove(job)
        state.pending.insert(position - 1, job)


@router.get("/queue")
def read_queue(store: StoreDep) -> Queue:
    """Get the pending jobs in queue order, and the number of jobs in each state."""
    state = store.state
    return Queue(state.is_held, state.pending, Counter(job.state for job in list_jobs(store)))


@router.put("/queue", status_code=204)
def hold_queue(store: StoreDep, is_held: Annotated[bool, Body(embed=True)]) -> None:
    """Hold the queue, or run it. Holding it lets the current job finish."""
    with store.update_state() as state:
        state.is_held = is_held


def _save_job(
    store: ConsoleStore, state: ConsoleState, job: str, form: JobForm, submission: Submission
) -> None:
    state.labels[job] = JobLabel(name=form.name, description=form.description)
    store.save_settings(state, store.get_submitted_file(job), *submission.extract_passwords())


def _check_not_started(store: ConsoleStore, runner: JobRunner, job: str) -> None:
    if store.get_crawl_directory(job).job_file.exists() or runner.is_busy(job):
        raise StateConflictError(
            "This job has started. Only its seeds, exclusions, pace and limits can be changed."
        )
