"""The arguments that choose where a command's images are computed."""

import argparse

from segstudio.engine.runtime.thread_pool import get_core_count
from segstudio.services.runs.executors import JOB_COUNT_KIND


def add_executor_arguments(parser: argparse.ArgumentParser) -> None:
    """Add `--jobs` and `--scheduler` to `parser`."""
    parser.add_argument(
        "--jobs", default=get_core_count(), metavar="N", help="the number of cores to use (default: all)"
    )
    parser.add_argument(
        "--scheduler", metavar="ADDRESS", help="the scheduler of a Dask cluster whose workers can access the same paths"
    )


def parse_job_count(args: argparse.Namespace) -> int:
    """Return the value of `--jobs`. Raise ParameterError if it is invalid."""
    return int(JOB_COUNT_KIND.parse("jobs", args.jobs))
