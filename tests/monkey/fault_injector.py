"""Injection of delays and out-of-memory errors into background jobs."""

from contextlib import contextmanager
from unittest.mock import patch

from segstudio.gui.state.jobs import JobRunner

_DELAY_PROBABILITY, _MEMORY_ERROR_PROBABILITY = 0.3, 0.01
_MAX_DELAY_SECONDS = 0.3


class FaultInjector:
    """Delays random jobs and makes a few raise MemoryError, so that small images behave like large ones."""

    def __init__(self, random):
        self._random = random
        self._is_suspended = False

    def patch_job_runner(self):
        """Return a context manager that patches `JobRunner.submit_job` to inject faults."""
        original_submit = JobRunner.submit_job

        def submit_with_faults(runner, key, title, work, *callbacks, **options):
            original_submit(
                runner, key, title, work if self._is_suspended else self._wrap_with_faults(work), *callbacks, **options
            )

        return patch.object(JobRunner, "submit_job", submit_with_faults)

    @contextmanager
    def suspend_faults(self):
        """Inject no faults into jobs that are submitted within the context."""
        self._is_suspended = True
        try:
            yield
        finally:
            self._is_suspended = False

    def _wrap_with_faults(self, work):
        """Return `work` wrapped with random delays before and after it, or with a MemoryError."""
        random = self._random
        delay_before, delay_after = (
            random.uniform(0, _MAX_DELAY_SECONDS) * (random.random() < _DELAY_PROBABILITY / 2) for _ in range(2)
        )
        is_out_of_memory = random.random() < _MEMORY_ERROR_PROBABILITY

        def run_with_faults(context):
            context.cancel_event.wait(delay_before)
            if is_out_of_memory:
                raise MemoryError
            result = work(context)
            context.cancel_event.wait(delay_after)
            return result

        return run_with_faults
