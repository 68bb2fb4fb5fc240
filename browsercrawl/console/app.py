"""The FastAPI application: routes, middleware and error handling."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from browsercrawl import __version__
from browsercrawl.console import views
from browsercrawl.console.api import jobs, results, settings
from browsercrawl.console.auth import PUBLIC_PATHS, AuthMiddleware, build_error_response
from browsercrawl.console.job_runner import JobRunner
from browsercrawl.console.permissions import Permissions
from browsercrawl.console.replay_servers import ReplayServerPool
from browsercrawl.console.store import ConsoleStore, NotFoundError, StateConflictError
from browsercrawl.console.submission import Problem, parse_problems
from browsercrawl.console.templating import render_template
from browsercrawl.errors import BrowsercrawlError, UsageError

MAX_REQUEST_BYTES = 30_000_000
_STATUS_BY_ERROR_TYPE: dict[type, int] = {NotFoundError: 404, StateConflictError: 409, UsageError: 422}
_ERROR_RESPONSES: dict[int | str, dict[str, Any]] = {
    "4XX": {
        "model": dict[str, list[Problem]],
        "description": "`problems` lists each error, with its field and line.",
    }
}


def create_app(
    auth: AuthMiddleware,
    permissions: Permissions,
    store: ConsoleStore,
    runner: JobRunner,
    replay_servers: ReplayServerPool,
) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with runner.run_in_background():
            yield
        replay_servers.close()

    app = FastAPI(
        title="browsercrawl",
        version=__version__,
        lifespan=lifespan,
        openapi_url="/api/openapi.json",
        docs_url=None,  # those pages load their scripts from a CDN
        redoc_url=None,
        max_body_size=MAX_REQUEST_BYTES,
    )
    app.state.auth = auth
    app.state.permissions = permissions
    app.state.store = store
    app.state.runner = runner
    app.state.replay_servers = replay_servers
    app.middleware("http")(auth)
    for router in (jobs.router, settings.router, results.router):
        app.include_router(router, prefix="/api", responses=_ERROR_RESPONSES)
    app.include_router(views.router)
    app.mount("/static", StaticFiles(packages=[("browsercrawl.console", "static")]))
    for error_type in (BrowsercrawlError, OSError, RequestValidationError, HTTPException):
        app.add_exception_handler(error_type, _handle_error)

    @app.get("/health", tags=["Health"])
    async def health() -> dict[str, str]:
        """Liveness check. It needs no authentication."""
        return {"status": "ok"}

    app.openapi().update(security=[{"basic": []}])
    app.openapi()["components"]["securitySchemes"] = {"basic": {"type": "http", "scheme": "basic"}}
    return app


def _handle_error(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        status = 422
        problems = [
            Problem(f"{detail['msg']}.", str(detail["loc"][:2][-1])) for detail in error.errors()[:10]
        ]
    elif isinstance(error, HTTPException):
        status, problems = error.status_code, [Problem(f"{error.detail}.")]
    else:
        status, problems = _STATUS_BY_ERROR_TYPE.get(type(error), 409), parse_problems(error)
    if "text/html" in request.headers.get("accept", ""):
        # Public paths can fail too, and must not reveal job counts to an unauthenticated client.
        shows_queue = request.scope["path"] not in PUBLIC_PATHS and not isinstance(error, OSError)
        queue = jobs.read_queue(request.app.state.store) if shows_queue else None
        return render_template("error.html", status, problems=problems, queue=queue)
    return build_error_response(status, problems)
