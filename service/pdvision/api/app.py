"""The routes."""

import hmac
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Depends, FastAPI, Request, Response
from fastapi.responses import FileResponse, PlainTextResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from pdvision.api.observability import Metrics, ObservabilityMiddleware
from pdvision.api.problems import RefusalError, answer_errors_as_problems
from pdvision.api.schemas import operation, problems
from pdvision.api.settings import Settings
from pdvision.api.workers import Workers
from pdvision.devices import CPU, Device
from pdvision.runtime.store import ModelStore
from pdvision.taskkit.task import Task
from pdvision.tasks import TASKS

_PLAYGROUND = Path(__file__).parent / "playground"
_OWN_HOST_ONLY = {"Content-Security-Policy": "default-src 'self'; img-src 'self' blob: data:"}
_BEARER = HTTPBearer(auto_error=False, scheme_name="apiKey")


def _key_check(keys: tuple[str, ...]) -> Any:
    async def check(given: Annotated[HTTPAuthorizationCredentials | None, Depends(_BEARER)]) -> None:
        offered = given.credentials.encode() if given else b""
        if not sum(hmac.compare_digest(offered, key.encode()) for key in keys):
            detail = "Send a valid key, in the header Authorization: Bearer KEY."
            raise RefusalError(401, "unauthorized", detail, {"WWW-Authenticate": "Bearer"})

    return Depends(check)


def _add_task(router: APIRouter, task: Task[Any], workers: Workers) -> None:
    @router.post(
        f"/{task.name}",
        operation_id=task.name,
        summary=task.summary,
        tags=["tasks"],
        response_class=Response,
        openapi_extra=operation(task),
    )
    async def run(request: Request) -> Response:
        return await workers.answer(task, request)


def _version_1(workers: Workers) -> APIRouter:
    keys, store = workers.settings.api_keys, workers.store
    router = APIRouter(prefix="/v1", dependencies=[_key_check(keys)] if keys else [])
    for task in TASKS.values():
        _add_task(router, task, workers)

    @router.get("/models", tags=["service"], responses=problems(401))
    async def models() -> dict[str, Any]:
        """The device, and each model's card."""
        cards = [{"name": name, **model.card.model_dump()} for name, model in store.models.items()]
        return {"device": workers.device.name, "models": cards}

    return router


def create_app(store: ModelStore, settings: Settings, device: Device = CPU) -> FastAPI:
    workers = Workers(store, device, settings)
    metrics = Metrics(workers)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with workers.pool:
            workers.pool.submit(workers.warm_up)
            yield

    app = FastAPIOffline(
        title="pdvision",
        version=version("pdvision"),
        lifespan=lifespan,
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None},  # The validator is on another host.
    )
    answer_errors_as_problems(app)
    app.add_middleware(ObservabilityMiddleware, metrics=metrics)
    app.include_router(_version_1(workers))
    app.mount("/playground", StaticFiles(directory=_PLAYGROUND))

    @app.get("/", include_in_schema=False)
    async def playground() -> Response:
        return FileResponse(_PLAYGROUND / "index.html", headers=_OWN_HOST_ONLY)

    @app.head("/healthz", include_in_schema=False)
    @app.get("/healthz", tags=["service"], responses=problems(503))
    async def health() -> dict[str, str]:
        """The process answers, and its warm-up has not failed."""
        if workers.failed:
            workers.require_ready()
        return {"status": "ok"}

    @app.head("/readyz", include_in_schema=False)
    @app.get("/readyz", tags=["service"], responses=problems(503))
    async def readiness() -> dict[str, str]:
        """The kernels are compiled, and every model has run once."""
        workers.require_ready()
        return {"status": "ready", "device": device.name}

    @app.get("/metrics", tags=["service"], response_class=PlainTextResponse)
    async def prometheus() -> Response:
        """For Prometheus."""
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    return app
