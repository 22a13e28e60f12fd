"""Requests that are answered with 202, and whose answers are fetched later.

`local.py` keeps them in the process. With `--queue-url`, `shared.py` keeps them in Valkey, and `runner.py` runs them.
"""

from pdvision.api.jobs.interface import JobList, Jobs, JobStatus
from pdvision.api.jobs.local import LocalJobs
from pdvision.api.jobs.submitting import submit, wants_a_job
from pdvision.api.workers import Workers
from pdvision.errors import SetupError

__all__ = ["JobList", "JobStatus", "Jobs", "open_jobs", "submit", "wants_a_job"]


def open_jobs(workers: Workers) -> Jobs:
    """Return the store of jobs that the settings ask for."""
    if not workers.settings.queue_url:
        return LocalJobs(workers)
    try:
        from pdvision.api.jobs.shared import SharedJobs
    except ModuleNotFoundError as error:
        raise SetupError(f"--queue-url needs {error.name}. Install it with: pip install 'pdvision[queue]'") from None
    return SharedJobs(workers, workers.settings.queue_url)
