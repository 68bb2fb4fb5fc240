"""Splits a job list into shards, for schedulers that run one command with different indexes."""

import re
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from browsercrawl.batch.job import BatchJob
from browsercrawl.errors import UsageError

INDEX_VARIABLES = ("JOB_COMPLETION_INDEX", "SLURM_ARRAY_TASK_ID", "AWS_BATCH_JOB_ARRAY_INDEX")


class Shard(NamedTuple):
    number: int = 0
    total: int = 1

    def select_jobs(self, jobs: list[BatchJob]) -> list[BatchJob]:
        return jobs[self.number :: self.total]

    def count_shards_by_host(self, jobs: list[BatchJob]) -> dict[str, int]:
        """Return the number of shards that have jobs on each host."""
        shards = defaultdict(set)
        for index, job in enumerate(jobs):
            shards[job.host].add(index % self.total)
        return {host: len(numbers) for host, numbers in shards.items()}


def choose_shard(shard_option: str | None, total: int | None, environ: Mapping[str, str]) -> Shard:
    """Parse `--shard INDEX[/COUNT]` and `--shards COUNT`. The index defaults to the scheduler's."""
    variable = next((name for name in INDEX_VARIABLES if environ.get(name)), None)
    if shard_option is None and total is None:
        return Shard()
    if shard_option is None and variable is None:
        raise UsageError(f"--shards needs an index: give --shard, or set {' or '.join(INDEX_VARIABLES)}.")
    source, text = (
        ("--shard", shard_option) if shard_option is not None else (variable, environ[str(variable)])
    )
    match = re.fullmatch(r"(\d{1,9})(?:/(\d{1,9}))?", text.strip(), re.ASCII)
    counts = {int(count) for count in (total, match and match[2]) if count}
    if not match or len(counts) != 1:
        raise UsageError(
            f"{source}: give one index and one count, as `--shard 0/4` or `--shard 0 --shards 4`."
        )
    shard = Shard(int(match[1]), counts.pop())
    if shard.number >= shard.total:
        raise UsageError(
            f"{source}: there is no shard {shard.number} of {shard.total}. They are counted from 0."
        )
    return shard
