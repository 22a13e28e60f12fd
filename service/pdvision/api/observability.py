"""What an operator sees: request ids, a log line for each request, and metrics."""

import json
import logging
import re
import time
import uuid
from datetime import UTC, datetime
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from pdvision.api.problems import problem
from pdvision.api.workers import Workers

_log = logging.getLogger("pdvision")
_REQUEST_ID = re.compile(r"[A-Za-z0-9_.:-]{1,64}")
_SECONDS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)
_POLLED = ("/healthz", "/readyz", "/metrics")


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        when = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        line = {"time": when, "level": record.levelname.lower(), "message": record.getMessage()}
        trace = {"exception": self.formatException(record.exc_info)} if record.exc_info else {}
        return json.dumps(line | getattr(record, "fields", {}) | trace)


def start_logging(kind: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonLines() if kind == "json" else logging.Formatter("%(levelname)s: %(message)s"))
    logging.basicConfig(handlers=[handler])
    logging.captureWarnings(True)
    for name in ("pdvision", "uvicorn"):
        logging.getLogger(name).setLevel(logging.INFO)


class Metrics:
    def __init__(self, workers: Workers) -> None:
        self.registry, admission = CollectorRegistry(), workers.admission
        ProcessCollector(registry=self.registry)
        ours: dict[str, Any] = {"namespace": "pdvision", "registry": self.registry}
        self.latency = Histogram(
            "request_seconds",
            "Of answered tasks, waiting included.",
            ["task", "method", "device"],
            buckets=_SECONDS,
            **ours,
        )
        workers.on_answer = lambda task, report, seconds: self.latency.labels(
            task, report.method, report.device
        ).observe(seconds)
        self.refusals = Counter("refusals", "Requests that got an error.", ["status", "code"], **ours)
        for name, description, read in (
            (
                "queue_depth",
                "Admitted requests that are not computing.",
                lambda: admission.admitted - admission.working,
            ),
            (
                "transfers",
                "Requests that are arriving, or being answered.",
                lambda: admission.count("arriving", "sending"),
            ),
            ("running", "Requests that are computing.", lambda: admission.working),
            ("memory_claimed_bytes", "Estimated for the admitted requests.", lambda: admission.claimed),
            ("memory_room_bytes", "What requests may claim together.", lambda: admission.room),
            ("ready", "1 once the warm-up is done.", lambda: workers.ready),
        ):
            Gauge(name, description, **ours).set_function(read)


class ObservabilityMiddleware:
    """Plain ASGI: Starlette's middleware class would hide a client's departure."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self.app, self.metrics = app, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        given = Headers(scope=scope).get("x-request-id", "")
        request_id = given if _REQUEST_ID.fullmatch(given) else uuid.uuid4().hex
        started, state, status = time.perf_counter(), scope.setdefault("state", {}), 0

        async def marked(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                MutableHeaders(scope=message).update({"X-Request-ID": request_id, "X-Content-Type-Options": "nosniff"})
            await send(message)

        try:
            await self.app(scope, receive, marked)
        except Exception:
            state["code"] = "internal_error"
            _log.exception("Request %s failed.", request_id, extra={"fields": {"request_id": request_id}})
            if not status:
                await problem(500, state["code"], "The server failed, and has logged why.")(scope, receive, marked)
        if scope["path"] not in _POLLED:
            self._record(scope, request_id, status, time.perf_counter() - started)

    def _record(self, scope: Scope, request_id: str, status: int, seconds: float) -> None:
        state, path = scope["state"], scope["path"][:100]
        fields = {"request_id": request_id, "path": path, "status": status, "ms": round(1000 * seconds, 1)}
        if report := state.get("report"):
            fields |= {"task": state["task"], "method": report.method, "device": report.device}
        if code := state.get("code"):
            self.metrics.refusals.labels(status, code).inc()
            fields["code"] = code
        _log.info("%s %a %d in %.0f ms", scope["method"], path, status, 1000 * seconds, extra={"fields": fields})
