"""The protocol's routes: health, metadata and inference."""

from functools import partial
from importlib.metadata import version
from typing import Any

from fastapi import APIRouter, FastAPI, Request, Response

from pdvision.api.bodies import read_bytes
from pdvision.api.inference.errors import ProtocolErrors
from pdvision.api.inference.infer import JSON_LENGTH_HEADER, MODEL_VERSION, infer
from pdvision.api.inference.tensors import FILE
from pdvision.api.keys import key_check
from pdvision.api.problems import RefusalError
from pdvision.api.workers import Workers
from pdvision.pipeline.sources import TEXT_KINDS
from pdvision.pipeline.task import Input, Task
from pdvision.tasks import TASKS

_PLATFORM = "pdvision"
_EXTENSIONS = ["binary_tensor_data", "model_configuration", "parameters"]
# The protocol's metadata can give only one type and one rank. Tasks take any, and their outputs follow their inputs.
_ANY_ARRAY = {"datatype": "FP32", "shape": [-1, -1]}
_ONE_FILE = {"datatype": FILE, "shape": [1]}


def _task_of(request: Request) -> Task[Any]:
    """Return the task that the URL names as its model."""
    name = request.path_params["model"]
    if name not in TASKS:
        raise RefusalError(404, "unknown_model", f"The models are: {', '.join(TASKS)}.")
    if request.path_params.get("version", MODEL_VERSION) != MODEL_VERSION:
        raise RefusalError(404, "unknown_model", f"Each model has only the version {MODEL_VERSION}.")
    return TASKS[name]


def _tensor_of(item: Input) -> dict[str, Any]:
    return _ONE_FILE if item.kind in TEXT_KINDS else _ANY_ARRAY


def _metadata(task: Task[Any]) -> dict[str, Any]:
    return {
        "name": task.name,
        "versions": [MODEL_VERSION],
        "platform": _PLATFORM,
        "inputs": [{"name": item.name, **_tensor_of(item)} for item in task.inputs],
        "outputs": [{"name": name, **_ANY_ARRAY} for name in task.outputs],
    }


def _configuration(task: Task[Any]) -> dict[str, Any]:
    """Return the metadata as Triton's model configuration, from which its load tools learn what is optional."""

    def entry(name: str, tensor: dict[str, Any]) -> dict[str, Any]:
        data_type = "TYPE_STRING" if tensor["datatype"] == FILE else f"TYPE_{tensor['datatype']}"
        return {"name": name, "data_type": data_type, "dims": tensor["shape"]}

    return {
        "name": task.name,
        "platform": _PLATFORM,
        "max_batch_size": 0,  # The first axis counts items only with the parameter batch.
        "input": [entry(item.name, _tensor_of(item)) | {"optional": not item.required} for item in task.inputs],
        "output": [entry(name, _ANY_ARRAY) for name in task.outputs],
    }


def _health_routes(workers: Workers) -> APIRouter:
    """Return the probes, which need no key."""
    router = APIRouter()

    @router.get("/health/live")
    async def live() -> dict[str, bool]:
        await workers.require_health()
        return {"live": True}

    @router.get("/health/ready")
    async def ready() -> dict[str, bool]:
        workers.require_ready()
        await workers.require_health()
        return {"live": True, "ready": True}  # The specification names the first, and KServe's client reads the second.

    return router


def _model_routes(workers: Workers) -> APIRouter:
    router = APIRouter()

    @router.get("")
    async def model_metadata(request: Request) -> dict[str, Any]:
        return _metadata(_task_of(request))

    @router.get("/config")
    async def model_configuration(request: Request) -> dict[str, Any]:
        return _configuration(_task_of(request))

    @router.get("/ready")
    async def model_ready(request: Request) -> dict[str, Any]:
        task = _task_of(request)
        workers.require_ready()
        await workers.require_health()
        return {"name": task.name, "ready": True}

    @router.post("/infer")
    async def inference(request: Request) -> Response:
        task = _task_of(request)
        if request.headers.get("content-encoding", "identity") != "identity":
            raise RefusalError(415, "unsupported_media_type", "Send the request without compression.")
        compute = partial(infer, task, request.headers.get(JSON_LENGTH_HEADER))
        return await workers.run(request, task.name, read_bytes, compute)

    return router


def add_inference_protocol(app: FastAPI, workers: Workers) -> None:
    """Serve `/v2`. Call it after adding the middleware that answers unexpected errors, which it must enclose."""
    keyed = APIRouter(prefix="/v2", dependencies=[key_check(workers.settings.api_keys)])

    @keyed.get("")
    @keyed.get("/")
    async def server_metadata() -> dict[str, Any]:
        return {"name": "pdvision", "version": version("pdvision"), "extensions": _EXTENSIONS}

    models = _model_routes(workers)
    keyed.include_router(models, prefix="/models/{model}")
    keyed.include_router(models, prefix="/models/{model}/versions/{version}")
    # The protocol has an OpenAPI document of its own.
    app.include_router(keyed, include_in_schema=False)
    app.include_router(_health_routes(workers), prefix="/v2", include_in_schema=False)
    app.add_middleware(ProtocolErrors)
