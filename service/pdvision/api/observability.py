"""What an operator sees: request ids, a log line for each request, and metrics."""

import json
import logging
import re
import time
import uuid
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from pdvision.api.admission import Stage
from pdvision.api.jobs import Jobs
from pdvision.api.problems import as_problem
from pdvision.api.workers import Workers
from pdvision.pipeline.report import Report

_log = logging.getLogger("pdvision")
_REQUEST_ID = re.compile(r"[A-Za-z0-9_.:-]{1,64}")
# W3C Trace Context: a version, the trace's id, the parent's id, and flags. Later versions may add more.
_TRACEPARENT = re.compile(r"(?!ff)[0-9a-f]{2}-(?!0{32})(?P<trace>[0-9a-f]{32})-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}(-.*)?")
_LATENCY_BUCKETS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)
_IN_TRANSFER: tuple[Stage, ...] = ("arriving", "sending")
_UNLOGGED_PATHS = ("/healthz", "/readyz", "/metrics")  # They are polled.
_LONGEST_LOGGED_PATH = 100


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        when = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        line = {"time": when, "level": record.levelname.lower(), "message": record.getMessage()}
        trace = {"exception": self.formatException(record.exc_info)} if record.exc_info else {}
        return json.dumps(line | getattr(record, "fields", {}) | trace)


class _TextLines(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        trace_id = getattr(record, "fields", {}).get("trace_id")
        line = f"{record.levelname}: {record.message}"
        return f"{line} (trace {trace_id})" if trace_id else line


def start_logging(kind: str) -> None:
    """Send the log to standard error, as "json" or as "text"."""
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonLines() if kind == "json" else _TextLines())
    logging.basicConfig(handlers=[handler])
    logging.captureWarnings(True)
    for name in ("pdvision", "uvicorn"):
        logging.getLogger(name).setLevel(logging.INFO)


class Metrics:
    """What `/metrics` shows."""

    def __init__(self, workers: Workers, jobs: Jobs) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        ours: dict[str, Any] = {"namespace": "pdvision", "registry": self.registry}
        self.refusals = Counter("refusals", "Requests that got an error.", ["status", "code"], **ours)
        self._latency = Histogram(
            "request_seconds",
            "Of answered tasks, waiting included.",
            ["task", "method", "device"],
            buckets=_LATENCY_BUCKETS,
            **ours,
        )
        workers.on_answer = self._observe_answer

        def add_gauge(name: str, description: str, read: Callable[[], float]) -> None:
            Gauge(name, description, **ours).set_function(read)

        queue = workers.admission
        add_gauge("queue_depth", "Admitted requests that are not computing.", lambda: queue.admitted - queue.working)
        add_gauge("transfers", "Requests that are arriving, or being answered.", lambda: queue.count(*_IN_TRANSFER))
        add_gauge("running", "Requests that are computing.", lambda: queue.working)
        add_gauge("memory_claimed_bytes", "Estimated for the admitted requests.", lambda: queue.claimed)
        add_gauge("memory_room_bytes", "What requests may claim together.", lambda: queue.room)
        add_gauge("ready", "1 once the warm-up is done.", lambda: workers.ready)
        for name, (description, read) in jobs.gauges().items():
            add_gauge(name, description, read)

    def _observe_answer(self, task: str, report: Report, seconds: float) -> None:
        self._latency.labels(task, report.method, report.device).observe(seconds)


def _ids_of(headers: Headers) -> dict[str, str]:
    """Return the ids by which a request is found in the log."""
    given = headers.get("x-request-id", "")
    ids = {"request_id": given if _REQUEST_ID.fullmatch(given) else uuid.uuid4().hex}
    if traceparent := _TRACEPARENT.fullmatch(headers.get("traceparent", "")):
        ids["trace_id"] = traceparent["trace"]
    return ids


class ObservabilityMiddleware:
    """Gives each request an id and a log line. It is plain ASGI: Starlette's class would hide a client's departure."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self.app = app
        self.metrics = metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        started = time.perf_counter()
        state = scope.setdefault("state", {})
        state["ids"] = _ids_of(Headers(scope=scope))
        request_id = state["ids"]["request_id"]
        status = 0  # Until the answer begins.

        async def send_with_id(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                MutableHeaders(scope=message).update({"X-Request-ID": request_id, "X-Content-Type-Options": "nosniff"})
            await send(message)

        try:
            await self.app(scope, receive, send_with_id)
        except Exception as error:
            state["code"] = "internal_error"
            _log.exception("Request %s failed.", request_id, extra={"fields": state["ids"]})
            if not status:
                await as_problem(error)(scope, receive, send_with_id)
        if scope["path"] not in _UNLOGGED_PATHS:
            self._record(scope, status, time.perf_counter() - started)

    def _record(self, scope: Scope, status: int, seconds: float) -> None:
        state = scope["state"]
        path = scope["path"][:_LONGEST_LOGGED_PATH]
        fields = state["ids"] | {"path": path, "status": status, "ms": round(1000 * seconds, 1)}
        if report := state.get("report"):
            fields |= {"task": state["task"], "method": report.method, "device": report.device}
        if job := state.get("job"):
            fields["job"] = job
        if code := state.get("code"):
            self.metrics.refusals.labels(status, code).inc()
            fields["code"] = code
        _log.info("%s %a %d in %.0f ms", scope["method"], path, status, 1000 * seconds, extra={"fields": fields})
