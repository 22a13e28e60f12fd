"""What an operator can set. Each field is a flag of `pdvision serve`, and a `PDVISION_*` variable."""

import re
import sys
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ByteSize, ConfigDict, Field, PositiveInt

from pdvision.host import memory_limit
from pdvision.limits import Limits
from pdvision.pipeline.options import COMMAS
from pdvision.threads import THREADS

_LIMITS = Limits()
Size = Annotated[ByteSize, Field(gt=0)]
Key = Annotated[str, Field(pattern=r"^[!-~]+$")]
_ORIGIN = re.compile(r"\*|[a-z][a-z0-9+.-]*://[^/?#@*\s]+")
_QUEUE_URL = re.compile(r"(redis|valkey)s?://\S+|unix:///\S+")
_LARGEST_VALUE = 500_000_000  # bytes. Valkey takes no value past 512 MiB.


def _origin(text: str) -> str:
    """Return an origin as browsers write it."""
    origin = text.lower().removesuffix("/")
    if not _ORIGIN.fullmatch(origin):
        raise ValueError("each must be * or an origin without a path, such as https://app.example.com")
    return re.sub(r"^(https://.*):443$|^(http://.*):80$", r"\1\2", origin)


def _queue_url(text: str) -> str:
    """Return the URL with the scheme that the Redis client knows."""
    if not _QUEUE_URL.fullmatch(text):
        raise ValueError("it must be a URL such as redis://HOST:6379 or redis://:PASSWORD@HOST:6379")
    return re.sub("^valkey", "redis", text)


def _storable(size: ByteSize) -> ByteSize:
    if size > _LARGEST_VALUE:
        raise ValueError("it must be at most 500MB, since Valkey stores no larger value")
    return size


class Settings(BaseModel):
    """The server's settings, checked."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    host: str = Field("127.0.0.1", description="The address to listen on. Only this machine reaches 127.0.0.1.")
    port: int = Field(8000, ge=0, lt=65536, description="The port.")
    api_keys: Annotated[tuple[Key, ...], COMMAS] = Field(
        (), repr=False, description="Keys, with commas between them. If there are any, /v1 needs one."
    )
    cors_origins: Annotated[tuple[Annotated[str, AfterValidator(_origin)], ...], COMMAS] = Field(
        (), description="Origins that a browser may call from, with commas between them, or * for any."
    )
    log_format: Literal["json", "text"] = Field(
        default_factory=lambda: "text" if sys.stderr.isatty() else "json",
        description="json, or text. Default: text on a terminal.",
    )
    # A job uses all cores; another fills the gaps while it decodes and encodes.
    workers: PositiveInt = Field(max(2, THREADS // 2), description="Requests that compute at once.")
    max_queue: PositiveInt = Field(1024, description="Requests admitted at once, the computing ones included.")
    max_wait: float = Field(60, gt=0, le=1e9, description="Seconds of work that one key may queue, past 64 requests.")
    memory: Size = Field(
        default_factory=lambda: ByteSize(memory_limit() * 9 // 10),
        description="The process's memory budget, such as 8GB. Default: 90% of the machine's or the container's.",
    )
    gpu_memory: Size | None = Field(
        None, description="The process's memory budget on the GPU. Default: 85% of what is free at the start."
    )
    time_limit: float = Field(3600, gt=0, le=1e9, description="Seconds for a request, its waiting included.")
    patience: float = Field(
        30, gt=0, le=1e9, description="Seconds in which a connection must move 128 KiB, or its head."
    )
    grace: int = Field(280, ge=1, le=10**9, description="Seconds from SIGTERM to the exit, at most.")
    job_lifetime: float = Field(600, gt=0, le=1e9, description="Seconds for which a finished job keeps its answer.")
    queue_url: Annotated[str, AfterValidator(_queue_url)] | None = Field(
        None, repr=False, description="A Valkey or Redis server, through which replicas share their jobs."
    )
    queue_memory: Size = Field(ByteSize(10**9), description="What jobs may hold in Valkey before new ones are refused.")
    queue_takeover: int = Field(
        20, ge=1, le=10**6, description="Seconds of a replica's silence, after which another runs its jobs."
    )
    max_job_bytes: Annotated[Size, AfterValidator(_storable)] = Field(
        ByteSize(256_000_000), description="Of the request, and of the answer, of a job in Valkey."
    )
    max_batch_items: PositiveInt = Field(_LIMITS.max_batch_items, description="Items in a request to /v1/TASK/batch.")
    max_bytes: Size = Field(ByteSize(2**31), description="Of a request, and of an array once decoded.")
    max_pixels: PositiveInt = Field(_LIMITS.max_pixels, description="Of an image.")
    max_voxels: PositiveInt = Field(_LIMITS.max_voxels, description="Of a volume.")
    max_values: PositiveInt = Field(_LIMITS.max_values, description="Of one array, or one frame of a stack.")
    max_labels: PositiveInt = Field(_LIMITS.max_labels, description="Labels, or disparities.")
    max_costs: PositiveInt = Field(_LIMITS.max_costs, description="Labels × pixels.")
    max_stereo_costs: PositiveInt = Field(_LIMITS.max_stereo_costs, description="The same for stereo's default method.")
    max_points: PositiveInt = Field(_LIMITS.max_points, description="Points to cluster.")
    max_list_values: PositiveInt = Field(_LIMITS.max_list_values, description="Numbers in JSON lists or a UAI file.")
    max_json_depth: int = Field(_LIMITS.max_json_depth, ge=1, le=256, description="The nesting of JSON.")

    @property
    def limits(self) -> Limits:
        """The settings that limit the size of one request."""
        return Limits(**{name: getattr(self, name) for name in vars(_LIMITS) if name.startswith("max_")})
