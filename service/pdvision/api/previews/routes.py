"""The playground's page and its routes. They are no part of the public API, and change with the page."""

import secrets
from collections.abc import Callable
from pathlib import Path
from typing import Any

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles

from pdvision.api.bodies import read_form
from pdvision.api.keys import key_check
from pdvision.api.previews.conversion import ConversionOptions, convert
from pdvision.api.previews.declarations import Declaration, declaration_of
from pdvision.api.previews.dropped import JoiningOptions, identify, join_frames
from pdvision.api.previews.preview import PreviewOptions, preview
from pdvision.api.workers import Workers
from pdvision.errors import InputError
from pdvision.formats import MEDIA_TYPES
from pdvision.limits import Limits
from pdvision.pipeline.task import Context
from pdvision.tasks import TASKS

_FOLDER = Path(__file__).parent.parent / "playground"
_OWN_HOST_ONLY = {"Content-Security-Policy": "default-src 'self'; img-src 'self' blob: data:"}
_CHECK_ANEW = {"Cache-Control": "no-cache"}
Fields = dict[str, Any]
FileWork = Callable[[bytes, Fields, Limits], Response]
Part = tuple[str, bytes]


class _PageFiles(StaticFiles):
    """Has the browser check each file anew, so that it never mixes the scripts of two releases."""

    def file_response(self, *arguments: Any, **options: Any) -> Response:
        response = super().file_response(*arguments, **options)
        response.headers.update(_CHECK_ANEW)
        return response


def _form_response(parts: list[Part]) -> Response:
    """Return named files as a multipart form, which a browser takes apart by itself."""
    boundary = secrets.token_hex(16)
    pieces = []
    for name, content in parts:
        head = f'--{boundary}\r\nContent-Disposition: form-data; name="{name}"; filename="{name}"\r\n\r\n'
        pieces += [head.encode(), content, b"\r\n"]
    pieces.append(f"--{boundary}--\r\n".encode())
    return Response(b"".join(pieces), media_type=f"multipart/form-data; boundary={boundary}")


def _preview(data: bytes, fields: Fields, limits: Limits) -> Response:
    shown = preview(data, PreviewOptions.parse(fields), limits)
    parts = [("description", shown.description.model_dump_json().encode())]
    parts += [("plane", png) for png in shown.planes]
    if shown.values is not None:
        parts.append(("values", shown.values.tobytes()))
    return _form_response(parts)


def _convert(data: bytes, fields: Fields, limits: Limits) -> Response:
    content, warnings = convert(data, ConversionOptions.parse(fields), limits)
    return _form_response([("file", content), *(("warning", warning.encode()) for warning in warnings)])


def _identify(data: bytes, fields: Fields, limits: Limits) -> Response:
    return JSONResponse(identify(data, limits).model_dump())


def _join(data: bytes, fields: Fields, limits: Limits) -> Response:
    return Response(join_frames(data, JoiningOptions.parse(fields), limits), media_type=MEDIA_TYPES["tiff"])


def _add_file_route(router: APIRouter, workers: Workers, name: str, work: FileWork) -> None:
    """Add a route that takes a form with a `file`, under the same limits as a task."""

    def compute(fields: Fields, context: Context) -> tuple[Response, None]:
        data = fields.pop("file", None)
        if not isinstance(data, bytes):  # Text would be taken for a path.
            raise InputError("missing_field", "It is required, as a file.", "file")
        return work(data, fields, context.limits), None

    @router.post(f"/{name}")
    async def run(request: Request) -> Response:
        return await workers.run(request, name, read_form, compute)


def add_playground(app: FastAPI, workers: Workers) -> None:
    """Serve the page at /, and all that it needs under /playground."""
    declarations = {name: declaration_of(task) for name, task in TASKS.items()}

    @app.get("/", include_in_schema=False)
    async def page() -> Response:
        return FileResponse(_FOLDER / "index.html", headers=_OWN_HOST_ONLY | _CHECK_ANEW)

    @app.get("/playground/tasks", include_in_schema=False)
    async def tasks() -> dict[str, Declaration]:
        return declarations

    key = key_check(workers.settings.api_keys)
    router = APIRouter(prefix="/playground", dependencies=[key], include_in_schema=False)
    _add_file_route(router, workers, "preview", _preview)
    _add_file_route(router, workers, "convert", _convert)
    _add_file_route(router, workers, "identify", _identify)
    _add_file_route(router, workers, "join", _join)
    app.include_router(router)
    app.mount("/playground", _PageFiles(directory=_FOLDER))
