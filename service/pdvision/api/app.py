"""The routes."""

import asyncio
import logging
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse

from pdvision.api.answers import respond
from pdvision.api.bodies import media_types, read_body
from pdvision.api.problems import answer_errors_as_problems, problem
from pdvision.api.schemas import operation
from pdvision.tasks import TASKS
from pdvision.tasks.task import Context, Task
from pdvision.threads import THREADS

_log = logging.getLogger("pdvision")


class _Workers:
    """Blocking work leaves the event loop. Kernels and models are compiled before the first request."""

    def __init__(self, context: Context) -> None:
        self.context = context
        # A job uses all cores; a second one fills the gaps while the first decodes and encodes.
        self.pool = ThreadPoolExecutor(max(2, THREADS // 2), thread_name_prefix="request")
        self.ready = False
        self.failed = False

    def warm_up(self) -> None:
        try:
            for prepare in {task.warm_up for task in TASKS.values()}:
                prepare()
            for model in self.context.store.models.values():
                model.warm_up()
        except Exception:
            self.failed = True
            _log.exception("The warm-up failed, so the service will not become ready.")
        else:
            self.ready = True
            _log.info("Ready.")

    def not_ready(self) -> Response:
        detail = (
            "The warm-up failed; the log says why." if self.failed else "The service is starting. Try again shortly."
        )
        return problem(503, "not_ready", detail, headers={"Retry-After": "2"})


def _add_task(app: FastAPI, task: Task[Any], workers: _Workers) -> None:
    async def run(request: Request) -> Response:
        if not workers.ready:
            return workers.not_ready()
        body = await read_body(request, workers.context.limits)
        as_json = isinstance(body, bytes) or media_types(request.headers.get("accept", ""))[0] == "application/json"
        return await asyncio.wrap_future(workers.pool.submit(respond, task, body, as_json, workers.context))

    app.post(
        f"/v1/{task.name}",
        operation_id=task.name,
        summary=task.summary,
        tags=["tasks"],
        response_class=Response,
        openapi_extra=operation(task),
    )(run)


def create_app(context: Context) -> FastAPI:
    workers = _Workers(context)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with workers.pool:
            workers.pool.submit(workers.warm_up)
            yield

    app = FastAPI(title="pdvision", version=version("pdvision"), lifespan=lifespan, redoc_url=None)
    answer_errors_as_problems(app)
    for task in TASKS.values():
        _add_task(app, task, workers)

    @app.get("/v1/models", tags=["service"])
    async def models() -> dict[str, Any]:
        """The device, and each model's card."""
        cards = [{"name": name, **model.card.model_dump()} for name, model in context.store.models.items()]
        return {"device": context.store.device, "models": cards}

    @app.get("/healthz", tags=["service"])
    async def health() -> dict[str, str]:
        """The process answers."""
        return {"status": "ok"}

    @app.get("/readyz", tags=["service"], responses={503: {"description": "Still starting"}})
    async def readiness() -> Response:
        """The kernels are compiled, and every model has run once."""
        return (
            JSONResponse({"status": "ready", "device": context.store.device}) if workers.ready else workers.not_ready()
        )

    return app
