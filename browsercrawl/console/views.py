"""The console's HTML pages, rendered from the results of the API functions."""

from dataclasses import asdict
from typing import Annotated, Any
from urllib.parse import parse_qsl

from fastapi import APIRouter, Body, Query, Request, Response
from fastapi.responses import RedirectResponse

from browsercrawl.console.api import jobs, results, settings
from browsercrawl.console.auth import LOCKOUT_MESSAGE
from browsercrawl.console.dependencies import AuthDep, PermissionsDep, StoreDep
from browsercrawl.console.forms import build_change_form, build_job_form
from browsercrawl.console.job_status import load_cached_settings
from browsercrawl.console.store import ConsoleStore
from browsercrawl.console.submission import SettingValues, parse_problems
from browsercrawl.console.templating import render_template
from browsercrawl.errors import UsageError
from browsercrawl.model import Outcome
from browsercrawl.wacz.package import is_wacz_outdated

router = APIRouter(include_in_schema=False)
_OUTPUT_LINE_COUNT = 12


def _render_page(store: ConsoleStore, template: str, status: int = 200, **values: Any) -> Response:
    return render_template(template, status, queue=jobs.read_queue(store), **values)


def _render_job_page(store: ConsoleStore, job: str, template: str, **values: Any) -> Response:
    has_started = store.get_crawl_directory(job).job_file.exists()
    values["has_passwords"] = has_started and bool(store.get_passwords(store.get_job_file(job)))
    values["missing_passwords"] = jobs.list_missing_passwords(store, job)
    return _render_page(store, template, job=jobs.read_job(store, job), has_started=has_started, **values)


@router.get("/login")
def show_login() -> Response:
    return render_template("login.html", problem=None)


@router.post("/login", max_body_size=10_000)
async def sign_in(auth: AuthDep, request: Request, next: str = "/") -> Response:  # noqa: A002
    form = dict(parse_qsl((await request.body()).decode(errors="replace")))
    if auth.is_locked_out(request):
        return render_template("login.html", 429, problem=LOCKOUT_MESSAGE)
    if not auth.check_credentials(request, f"{form.get('login')}:{form.get('password')}".encode()):
        return render_template("login.html", 401, problem="Incorrect login or password.")
    is_local_path = next.startswith(("/jobs/", "/new", "/api/", "/docs"))
    auth.create_session(request, response := RedirectResponse(next if is_local_path else "/", 303))
    return response


@router.post("/logout")
async def sign_out(auth: AuthDep, request: Request) -> Response:
    auth.delete_session(request)
    return RedirectResponse("/login", 303)


@router.get("/")
def show_queue(store: StoreDep) -> Response:
    return _render_page(store, "queue.html", jobs=jobs.list_jobs(store))


@router.get("/header")
def show_header(store: StoreDep) -> Response:
    return _render_page(store, "base.html")


@router.get("/docs")
def show_api_docs(store: StoreDep, request: Request) -> Response:
    return _render_page(store, "docs.html", api=request.app.openapi())


@router.get("/new")
def show_profiles(store: StoreDep) -> Response:
    return _render_page(
        store, "profiles.html", profiles=settings.list_profiles(store), jobs=jobs.list_jobs(store)
    )


@router.get("/new/job")
def show_new_job(
    store: StoreDep, permissions: PermissionsDep, profile: str = "default", job: str = ""
) -> Response:
    values = jobs.read_settings(store, job) if job else settings.read_profile(store, profile)
    source_job = jobs.read_job(store, job) if job else None
    controls = build_job_form(values, permissions)
    return _render_page(store, "edit.html", controls=controls, job=source_job, profile=profile, is_new=True)


@router.post("/controls")
def render_controls(
    store: StoreDep, permissions: PermissionsDep, values: Annotated[SettingValues, Body()], job: str = ""
) -> Response:
    """Re-render the editor's controls after an item was added, moved or removed."""
    if job:
        current_settings = load_cached_settings(store.get_job_file(job))
        return render_template(
            "controls.html", controls=build_change_form(values, current_settings, permissions)
        )
    return render_template("controls.html", controls=build_job_form(values, permissions))


@router.get("/jobs/{job}")
def show_job(store: StoreDep, job: str) -> Response:
    return _render_job_page(
        store,
        job,
        "job.html",
        progress=jobs.read_progress(store, job),
        output=results.read_log(store, job, "output", count=_OUTPUT_LINE_COUNT).lines,
        seeds=load_cached_settings(store.get_job_file(job)).seeds,
    )


@router.get("/jobs/{job}/edit")
def show_job_editor(store: StoreDep, permissions: PermissionsDep, job: str) -> Response:
    if (job_file := store.get_crawl_directory(job).job_file).exists():
        controls = build_change_form({}, load_cached_settings(job_file), permissions)
        return _render_job_page(store, job, "change.html", controls=controls)
    controls = build_job_form(jobs.read_settings(store, job), permissions)
    return _render_job_page(store, job, "edit.html", controls=controls, is_new=False)


@router.get("/jobs/{job}/pages")
def show_gallery(
    store: StoreDep,
    job: str,
    search: results.TextQuery = "",
    outcome: str = "",
    start: Annotated[int, Query(ge=1)] = 1,
) -> Response:
    outcome_filter = next((member for member in Outcome if member == outcome), None)
    result = results.list_pages(store, job, search, outcome_filter, start)
    return _render_job_page(
        store, job, "gallery.html", result=result, search=search, outcome=outcome, outcomes=Outcome
    )


@router.get("/jobs/{job}/logs")
def show_logs(
    store: StoreDep,
    job: str,
    log: results.LogName = "crawl",
    at: results.TextQuery = "",
    regex: results.TextQuery = "",
) -> Response:
    """`at` is a line number or a time."""
    digits = at.strip().replace(",", "")
    line = max(int(digits), 1) if digits.isdecimal() and len(digits) < 12 else None
    values: dict[str, Any] = {"lines": [], "next": None, "problems": []}
    try:
        values |= asdict(results.read_log(store, job, log, line, "" if line else at.strip(), regex))
    except UsageError as error:
        values["problems"] = parse_problems(error)
    return _render_job_page(store, job, "logs.html", log=log, at=at, regex=regex, **values)


@router.get("/jobs/{job}/why")
def show_url_explanation(store: StoreDep, job: str, url: str = "") -> Response:
    try:
        explanation, problems = results.explain_url(store, job, url) if url else None, []
    except UsageError as error:
        explanation, problems = None, parse_problems(error)
    return _render_job_page(store, job, "why.html", url=url, explanation=explanation, problems=problems)


@router.get("/jobs/{job}/archive")
def show_archive(store: StoreDep, job: str) -> Response:
    return _render_job_page(
        store,
        job,
        "archive.html",
        files=results.list_files(store, job),
        is_wacz_outdated=is_wacz_outdated(store.get_crawl_directory(job)),
        verification=results.read_last_verification(store, job),
        output=results.read_log(store, job, "output", count=_OUTPUT_LINE_COUNT).lines,
    )
