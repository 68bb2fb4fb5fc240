"""Validates the entries of a job list, and assigns each job its settings and directory."""

import hashlib
import json
import re
import unicodedata
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from browsercrawl.batch.job import BatchJob
from browsercrawl.batch.job_list import JobEntry, JobList
from browsercrawl.batch.shards import Shard
from browsercrawl.crawl.crawler import Job
from browsercrawl.crawl.directory import DEFAULT_CRAWLS_DIRECTORY
from browsercrawl.errors import UsageError
from browsercrawl.settings.files import check_decoded
from browsercrawl.settings.job_file import MACHINE_SETTINGS
from browsercrawl.settings.layer import SettingsLayer
from browsercrawl.settings.loading import dump_settings, resolve_settings
from browsercrawl.settings.model import Settings
from browsercrawl.settings.profiles import find_profile
from browsercrawl.util import urls

SUMMARY_STEM = "summary"
_MAX_NAME_BYTES = 80  # other file names are derived from it, and file systems allow 255

CommonLayers = Callable[[str | None], list[SettingsLayer]]
"""Returns the settings layers common to all jobs, given a row's profile."""


@dataclass(frozen=True)
class BatchPlan:
    output_directory: Path
    common_settings: Settings
    shard: Shard
    jobs: list[BatchJob]
    """Only the jobs of `shard`."""
    shard_counts: dict[str, int]
    """For each host, the number of shards that have jobs on it."""
    warnings: list[str]
    skipped_rows: list[str]


def make_plan(
    job_list: JobList, get_common_layers: CommonLayers, shard: Shard, environ: Mapping[str, str]
) -> BatchPlan:
    """Validate the rows of all shards. Raises a UsageError that lists the invalid ones."""

    @cache
    def get_layers(profile: str | None) -> list[SettingsLayer]:
        return get_common_layers(profile and str(find_profile(profile, job_list.path.parent)))

    common_settings = resolve_settings(get_layers(None), environ)
    if common_settings.seeds:
        raise UsageError("The settings that all jobs share have `seeds`. Give URLs in the list's rows only.")
    output_directory = common_settings.out or DEFAULT_CRAWLS_DIRECTORY / (
        sanitize_file_name(job_list.path.stem) or "batch"
    )
    jobs_by_name: dict[str, BatchJob] = {}
    validated_keys: set[str] = set()
    for entry in job_list.entries:
        try:
            settings = resolve_settings([*get_layers(entry.profile), entry.layer], environ)
            job = _make_job(entry, settings, output_directory)
            if (validation_key := repr([entry.profile, _get_row_settings(entry)])) not in validated_keys:
                _validate_job(job)
                validated_keys.add(validation_key)
            # Some file systems ignore case.
            if (first_job := jobs_by_name.setdefault(job.directory.name.casefold(), job)) is not job:
                if first_job.settings != job.settings:
                    raise ValueError(
                        f"it would share a directory with {first_job.source}. Give each its own `name`"
                    )
                job_list.warnings.append(f"{entry.source} repeats {first_job.source}, and is skipped.")
        except ValueError as error:
            job_list.add_error(f"{entry.source}: {error}.")
        except UsageError as error:
            job_list.add_error(error)
    job_list.raise_errors()
    jobs = list(jobs_by_name.values())
    return BatchPlan(
        output_directory,
        common_settings,
        shard,
        shard.select_jobs(jobs),
        shard.count_shards_by_host(jobs),
        job_list.warnings,
        job_list.skipped_rows,
    )


def _make_job(entry: JobEntry, settings: Settings, output_directory: Path) -> BatchJob:
    if not settings.seeds:
        raise ValueError("this job has no URL. Give it a `url`")
    if entry.layer.values.get("out"):
        raise ValueError("a job's directory is inside --out. Choose its name with `name`, not `out`")
    if settings.database or settings.bucket or settings.monitor.port:
        raise UsageError(
            "A batch writes to local directories, and takes no `database`, `s3://` or `monitor.port`. "
            "Leave them out, and share the list between machines with --shard."
        )
    directory = output_directory / _make_directory_name(entry, settings)
    return BatchJob(entry.source, directory, settings.model_copy(update={"out": directory}))


def _validate_job(job: BatchJob) -> None:
    """Run the checks that go beyond the settings model: plug-ins, keys, certificates and the browser."""
    try:
        Job(job.settings)
    except UsageError as error:
        raise ValueError(str(error).removesuffix(".")) from None


def _get_row_settings(entry: JobEntry) -> dict[str, Any]:
    return {key: value for key, value in entry.layer.values.items() if key != "seeds"}


def _make_directory_name(entry: JobEntry, settings: Settings) -> str:
    """The name depends only on the row, so the list can grow, be sorted or be split between runs."""
    if entry.name:
        check_decoded(entry.name)
        if not (name := sanitize_file_name(entry.name)):
            raise ValueError("`name` has no letter or digit. Give it some, or leave it out")
        return name
    seeds = [seed.url for seed in settings.seeds]
    row_settings = _get_row_settings(entry)
    identity: list[object] = [
        seeds,
        entry.profile,
        _canonicalize_values(row_settings, dump_settings(settings)) if row_settings else {},
    ]
    digest = hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()
    first_seed = urls.split_url(seeds[0])
    return f"{sanitize_file_name(first_seed.authority + first_seed.path)}-{digest[:10]}".lstrip("-")


def _canonicalize_values(row_values: Any, job_values: Any, prefix: str = "") -> Any:
    """Return the settings that a row sets, as job.yaml stores them: normalized and without secrets."""
    if not (isinstance(row_values, dict) and isinstance(job_values, dict)):
        return job_values
    return {
        key: _canonicalize_values(value, job_values[key], f"{prefix}{key}.") if key in job_values else None
        for key, value in row_values.items()
        if prefix + key not in MACHINE_SETTINGS
    }


def sanitize_file_name(text: str) -> str:
    """Reduce `text` to a safe path component: letters and digits of any script, and `_ . -`."""
    replaced = "".join(
        char if char in "._" or unicodedata.category(char)[0] in "LMN" else "-"
        for char in unicodedata.normalize("NFC", text)
    )
    name = re.sub(r"[.-]{2,}", "-", replaced).strip(".-").encode()[:_MAX_NAME_BYTES].decode(errors="ignore")
    return name.replace(".", "-") if name.casefold().startswith(SUMMARY_STEM) else name.rstrip(".-")
