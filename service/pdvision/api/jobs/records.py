"""What Valkey holds of one key's jobs. These records are the truth; the queue only delivers their ids.

Every name begins with `pdvision:1:OWNER:`. The 1 is the format's version, and OWNER a slow hash of the API key.

- `job:ID` is a hash that expires by itself. It has the `status` as JSON, `created`, the `fingerprint`, the number of
  `starts`, and either the `request` or the `answer`, as MessagePack.
- `expiry` is a sorted set of the ids, by the time at which they expire.
- `requests` and `answers` are ledgers: hashes of the bytes that each job counts as, and of their `total`.
"""

import dataclasses
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgpack
from fastapi import Response
from redis.asyncio import Redis

from pdvision.api.calls import Call
from pdvision.api.jobs.interface import LEAST_BYTES, JobList, JobStatus, Submission

FORMAT = 1
STORED_COPIES = 3  # Of a request or an answer, in a replica: in the connection's buffer, packed, and unpacked.
_SCRIPT = Path(__file__).with_suffix(".lua").read_text(encoding="utf-8")
_LONGEST_WAIT_SECONDS = 24 * 3600  # A job that has not finished by then is dropped.


@dataclass(frozen=True)
class Start:
    """A job that a replica has begun, for the `count`th time. Its request takes `size` bytes."""

    status: JobStatus
    count: int
    size: int


def packed_request(submission: Submission) -> bytes:
    """Return a job's request as it is stored."""
    return msgpack.packb({"call": dataclasses.asdict(submission.call), "ids": submission.ids})


def _milliseconds(seconds: float) -> int:
    return max(round(1000 * seconds), 1)


class Records:
    """The records of one owner's jobs."""

    def __init__(self, valkey: Redis, owner: str) -> None:
        self.name = f"pdvision:{FORMAT}:{owner}"
        self._owner = owner
        self._valkey: Any = valkey  # Its methods are typed for the blocking client too.
        self._script = valkey.register_script(_SCRIPT)

    def _key_of(self, job_id: str) -> str:
        return f"{self.name}:job:{job_id}"

    async def _run(self, operation: str, job_id: str = "", *arguments: str | bytes | int) -> Any:
        keys = [self._key_of(job_id), *(f"{self.name}:{name}" for name in ("expiry", "requests", "answers"))]
        return await self._script(keys, [operation, job_id, *arguments])

    async def add(
        self, submission: Submission, request: bytes, share: int, time_limit: float
    ) -> tuple[str, JobStatus] | None:
        """Store a job unless its id is taken, and return the fingerprint and the status of the job that has the id.

        Return None if the owner's jobs already hold `share` bytes.
        """
        status = submission.status
        size = max(len(request), LEAST_BYTES)
        lifetime = _milliseconds(_LONGEST_WAIT_SECONDS + time_limit)
        fields = (status.created.isoformat(), submission.fingerprint, status.model_dump_json(), request)
        stored = await self._run("add", status.id, share, size, lifetime, *fields)
        return (stored[0].decode(), JobStatus.model_validate_json(stored[1])) if stored else None

    async def start(self, job_id: str) -> Start | None:
        """Count a start of the job. Return None if it is finished or gone."""
        started = await self._run("start", job_id)
        return Start(JobStatus.model_validate_json(started[0]), *started[1:]) if started else None

    async def submission(self, status: JobStatus) -> Submission | None:
        """Return an unfinished job with its request."""
        packed = await self._valkey.hget(self._key_of(status.id), "request")
        if packed is None:
            return None
        request = msgpack.unpackb(packed)
        return Submission(self._owner, status, Call(**request["call"]), "", request["ids"])

    async def update(self, status: JobStatus, *, undo_start: bool = False) -> bool:
        """Store an unfinished job's status. Return False if the job was deleted, or another replica has finished it."""
        fields = (status.created.isoformat(), status.model_dump_json(), -1 if undo_start else 0)
        return bool(await self._run("update", status.id, *fields))

    async def finish(self, status: JobStatus, answer: Response, lifetime: float) -> None:
        """Store a job's answer in place of its request, unless the job has one or is gone."""
        packed = msgpack.packb({"status": answer.status_code, "headers": dict(answer.headers), "body": answer.body})
        size = max(len(packed), LEAST_BYTES)
        ended = status.ending_with(answer).model_dump_json()
        await self._run("finish", status.id, status.created.isoformat(), size, _milliseconds(lifetime), ended, packed)

    async def status(self, job_id: str) -> JobStatus | None:
        """Return how far a job is, or None if there is no such job."""
        stored = await self._valkey.hget(self._key_of(job_id), "status")
        return JobStatus.model_validate_json(stored) if stored else None

    async def statuses(self) -> list[JobStatus]:
        """Return how far each job is."""
        return JobList.model_validate_json(await self._run("statuses")).jobs

    async def answer_size(self, job_id: str) -> int:
        """Return the bytes of a job's answer, or 0 if it has none."""
        return await self._valkey.hstrlen(self._key_of(job_id), "answer")

    async def answer(self, job_id: str) -> Response | None:
        """Return a finished job's answer."""
        packed = await self._valkey.hget(self._key_of(job_id), "answer")
        if packed is None:
            return None
        answer = msgpack.unpackb(packed)
        return Response(answer["body"], answer["status"], answer["headers"])

    async def delete(self, job_id: str) -> bool:
        """Remove a job, and return whether there was one."""
        return bool(await self._run("delete", job_id))

    async def answer_bytes(self) -> int:
        """Return what all the owner's answers count as."""
        return await self._run("answer_bytes")

    async def unfinished_count(self) -> int:
        """Return how many jobs have no answer yet."""
        return await self._run("unfinished_count")

    async def unfinished_ids(self) -> list[str]:
        """Return the ids of the jobs that have no answer yet."""
        return [name.decode() for name in await self._valkey.hkeys(f"{self.name}:requests") if name != b"total"]
