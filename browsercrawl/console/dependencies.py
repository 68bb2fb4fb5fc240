"""FastAPI dependencies. Each route declares the services that it uses; `create_app` provides them."""

from typing import Annotated, Any

from fastapi import Depends, Request

from browsercrawl.console.auth import AuthMiddleware
from browsercrawl.console.job_runner import JobRunner
from browsercrawl.console.permissions import Permissions
from browsercrawl.console.replay_servers import ReplayServerPool
from browsercrawl.console.store import ConsoleStore


def _depend_on_app_state(name: str) -> Any:
    async def get_service(request: Request) -> Any:
        return getattr(request.app.state, name)

    return Depends(get_service)


AuthDep = Annotated[AuthMiddleware, _depend_on_app_state("auth")]
PermissionsDep = Annotated[Permissions, _depend_on_app_state("permissions")]
StoreDep = Annotated[ConsoleStore, _depend_on_app_state("store")]
RunnerDep = Annotated[JobRunner, _depend_on_app_state("runner")]
ReplayServersDep = Annotated[ReplayServerPool, _depend_on_app_state("replay_servers")]
