"""The server's routes."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from importlib.metadata import version
from typing import Any

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import PlainTextResponse
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from pdvision.api.calls import Call, read_call
from pdvision.api.inference import add_inference_protocol
from pdvision.api.jobs import JobList, Jobs, JobStatus, open_jobs, submit, wants_a_job
from pdvision.api.keys import key_check, owner_of, require_known_caller
from pdvision.api.observability import Metrics, ObservabilityMiddleware
from pdvision.api.previews import add_playground
from pdvision.api.problems import answer_errors_as_problems
from pdvision.api.schemas import FULL_DOCUMENT_URL, add_documents, problems
from pdvision.api.settings import Settings
from pdvision.api.workers import Workers
from pdvision.devices import CPU, Device
from pdvision.pipeline.task import Task
from pdvision.runtime.store import ModelStore
from pdvision.tasks import TASKS

_log = logging.getLogger("pdvision")
_DRAIN_POLL_SECONDS = 0.1
_HEADERS_FOR_BROWSERS = [
    "Content-Disposition",
    "Inference-Header-Content-Length",
    "Location",
    "Preference-Applied",
    "Retry-After",
    "X-Report",
    "X-Request-ID",
]


def _add_task(router: APIRouter, task: Task[Any], workers: Workers, jobs: Jobs) -> None:
    async def answer(request: Request, name: str, batch: bool) -> Response:
        read = partial(read_call, task, batch)
        if wants_a_job(request):
            return await submit(request, read, workers, jobs)
        return await workers.run(request, name, read, Call.answer)

    @router.post(
        f"/{task.name}",
        operation_id=task.name,
        summary=task.summary,
        tags=["tasks"],
        response_class=Response,
    )
    async def run(request: Request) -> Response:
        return await answer(request, task.name, batch=False)

    @router.post(
        f"/{task.name}/batch",
        operation_id=f"{task.name}-batch",
        summary=f"Many requests to {task.name} in one.",
        tags=["batches"],
        response_class=Response,
    )
    async def run_batch(request: Request) -> Response:
        return await answer(request, f"{task.name}/batch", batch=True)


def _add_jobs(router: APIRouter, jobs: Jobs) -> None:
    @router.get("/jobs", tags=["jobs"], responses=problems(401, 403, 503))
    async def list_jobs(request: Request) -> JobList:
        """This key's jobs, the newest first."""
        require_known_caller(request)
        statuses = await jobs.statuses(owner_of(request))
        return JobList(jobs=sorted(statuses, key=lambda status: status.created, reverse=True))

    @router.get("/jobs/{job}", tags=["jobs"], responses=problems(401, 404, 503))
    async def job_status(job: str, request: Request) -> JobStatus:
        """The state of a task that was sent with the header `Prefer: respond-async`."""
        return await jobs.status(owner_of(request), job)

    @router.get("/jobs/{job}/result", tags=["jobs"], responses=problems(401, 404, 409, 413, 422, 500, 503, 504))
    async def job_result(job: str, request: Request) -> Response:
        """The answer or the error that the task would have given at once."""
        return await jobs.result(owner_of(request), job)

    @router.delete("/jobs/{job}", tags=["jobs"], status_code=204, responses=problems(401, 404, 503))
    async def delete_job(job: str, request: Request) -> None:
        """Stops the work, and frees the answer."""
        await jobs.delete(owner_of(request), job)


def _version_1(workers: Workers, jobs: Jobs) -> APIRouter:
    router = APIRouter(prefix="/v1", dependencies=[key_check(workers.settings.api_keys)])
    for task in TASKS.values():
        _add_task(router, task, workers, jobs)
    _add_jobs(router, jobs)

    @router.get("/models", tags=["service"], responses=problems(401))
    async def models() -> dict[str, Any]:
        """The device, and each model's card."""
        cards = [{"name": name, **model.card.model_dump()} for name, model in workers.store.models.items()]
        return {"device": workers.device.name, "models": cards}

    return router


def _add_monitoring(app: FastAPI, workers: Workers, metrics: Metrics) -> None:
    @app.head("/healthz", include_in_schema=False)
    @app.get("/healthz", tags=["service"], responses=problems(503))
    async def health() -> dict[str, str]:
        """The process answers, and neither its warm-up nor its GPU has failed."""
        await workers.require_health()
        return {"status": "ok"}

    @app.head("/readyz", include_in_schema=False)
    @app.get("/readyz", tags=["service"], responses=problems(503))
    async def readiness() -> dict[str, str]:
        """The process is healthy, the kernels are compiled, and every model has run once."""
        workers.require_ready()
        await workers.require_health()
        return {"status": "ready", "device": workers.device.name}

    @app.get("/metrics", tags=["service"], response_class=PlainTextResponse)
    async def prometheus() -> Response:
        """The metrics, in Prometheus's format."""
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)


async def _drain(workers: Workers, jobs: Jobs, must_end: Callable[[], bool]) -> None:
    """Take no more work, and keep listening for as long as jobs need this server."""
    workers.is_stopping = True
    if jobs.awaited():
        _log.info("Waiting for jobs that are unfinished or unread: %d. Ctrl-C stops at once.", jobs.awaited())
    while jobs.awaited() and not must_end():
        await asyncio.sleep(_DRAIN_POLL_SECONDS)
    if jobs.awaited():
        _log.warning("Leaving jobs that are unfinished or unread: %d.", jobs.awaited())


def create_app(store: ModelStore, settings: Settings, device: Device = CPU) -> FastAPI:
    """Return the service, which warms up in the background once it has started."""
    workers = Workers(store, device, settings)
    jobs = open_jobs(workers)
    metrics = Metrics(workers, jobs)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        workers.pool.submit(workers.warm_up)
        serving_jobs = asyncio.create_task(jobs.serve())
        yield
        serving_jobs.cancel()
        await asyncio.wait([serving_jobs], timeout=1)
        workers.stop()

    app = FastAPIOffline(
        title="pdvision",
        version=version("pdvision"),
        lifespan=lifespan,
        openapi_url=FULL_DOCUMENT_URL,
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None},  # The validator is on another host.
    )
    app.state.drain = partial(_drain, workers, jobs)
    answer_errors_as_problems(app)
    app.add_middleware(ObservabilityMiddleware, metrics=metrics)
    if settings.cors_origins:  # Outermost, so that a browser may read a 500 too.
        app.add_middleware(
            CORSMiddleware,
            allow_origins=settings.cors_origins,
            allow_methods=["GET", "HEAD", "POST", "DELETE"],
            allow_headers=["*"],
            expose_headers=_HEADERS_FOR_BROWSERS,
        )
    app.include_router(_version_1(workers, jobs))
    add_inference_protocol(app, workers)
    _add_monitoring(app, workers, metrics)
    add_documents(app, needs_key=bool(settings.api_keys))
    add_playground(app, workers)
    return app
