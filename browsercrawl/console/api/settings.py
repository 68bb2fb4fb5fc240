"""API routes that validate settings, manage profiles and import Heritrix jobs."""

import re
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

from fastapi import APIRouter, Body
from pydantic import Base64Bytes, StringConstraints

from browsercrawl.console.api.jobs import SettingsRequest
from browsercrawl.console.dependencies import PermissionsDep, StoreDep
from browsercrawl.console.job_status import load_cached_settings
from browsercrawl.console.submission import SettingValues, get_non_default_values, parse_submission
from browsercrawl.errors import UsageError
from browsercrawl.frontier.explain import Account, explain_url_for_job
from browsercrawl.heritrix.importer import import_job
from browsercrawl.heritrix.job_builder import ConversionStatus
from browsercrawl.model import Candidate, Hop
from browsercrawl.settings.files import restrict_file_access
from browsercrawl.settings.job_file import dump_yaml
from browsercrawl.settings.profiles import list_builtin_profiles
from browsercrawl.settings.url_input import parse_user_url
from browsercrawl.util import urls

router = APIRouter(tags=["Settings"])
FileName = Annotated[str, StringConstraints(pattern=r"^\w[\w .()-]*$", max_length=60)]


class UrlTest(SettingsRequest):
    url: str


@dataclass(frozen=True)
class ValidatedSettings:
    settings: SettingValues
    yaml: str


@dataclass(frozen=True)
class Profile:
    name: str
    summary: str
    is_shipped: bool


@dataclass(frozen=True)
class ImportedJob:
    settings: SettingValues
    notes: dict[str, list[str]]


def parse_candidate(text: str) -> Candidate:
    """Parse a URL typed by the user as a link one hop from a seed."""
    try:
        url = parse_user_url(text)
    except ValueError as error:
        raise UsageError(f"url: {error}.") from None
    return Candidate(urls.normalize_url(url) or url, None, Hop.LINK, hops_outside=1)


@router.post("/settings/check")
def check_settings(store: StoreDep, permissions: PermissionsDep, body: SettingsRequest) -> ValidatedSettings:
    """Validate settings, and return the non-default ones as values and as YAML."""
    values = parse_submission(body.settings, permissions, store).values
    return ValidatedSettings(values, dump_yaml(values) if values else "")


@router.post("/settings/test-url")
def evaluate_url(store: StoreDep, permissions: PermissionsDep, body: UrlTest) -> Account:
    """Explain how a job with `settings` would treat a link to `url`."""
    return explain_url_for_job(
        parse_submission(body.settings, permissions, store).settings, parse_candidate(body.url)
    )


@router.get("/profiles")
def list_profiles(store: StoreDep) -> list[Profile]:
    """List the built-in and saved profiles."""
    profiles = []
    for name, path in store.list_profiles().items():
        if name in list_builtin_profiles():
            profiles.append(Profile(name, path.read_text("utf-8").partition("\n")[0].lstrip("# "), True))
        else:
            changed = ", ".join(read_profile(store, name)) or "nothing"
            profiles.append(Profile(name, f"Saved profile. It sets {changed}.", False))
    return profiles


@router.get("/profiles/{name}")
def read_profile(store: StoreDep, name: str) -> SettingValues:
    """Get a profile's settings."""
    return get_non_default_values(load_cached_settings(store.get_profile_file(name)))


@router.put("/profiles/{name}", status_code=204)
def save_profile(store: StoreDep, permissions: PermissionsDep, name: str, body: SettingsRequest) -> None:
    """Save `settings`, without the seeds, as a profile. It replaces a saved profile with that name."""
    if not re.fullmatch(r"\w[\w -]{0,49}", name) or name.lower() in list_builtin_profiles():
        raise UsageError("profile: use up to 50 letters, digits, spaces and dashes, and no built-in name.")
    values, passwords = parse_submission(body.settings, permissions, store).extract_passwords()
    values.pop("seeds", None)
    with store.update_state() as state:
        store.save_settings(state, store.data_directory / "profiles" / f"{name}.yaml", values, passwords)


@router.delete("/profiles/{name}", status_code=204)
def delete_profile(store: StoreDep, name: str) -> None:
    """Delete a saved profile. Jobs that were made from it keep their settings."""
    if name in list_builtin_profiles():
        raise UsageError("A built-in profile cannot be deleted.")
    with store.update_state():
        store.get_profile_file(name).unlink(missing_ok=True)


@router.post("/heritrix")
def import_heritrix(
    permissions: PermissionsDep,
    files: Annotated[dict[FileName, Base64Bytes], Body(embed=True, max_length=100)],
) -> ImportedJob:
    """Convert a Heritrix job. `files` maps file names to Base64 content: the job and its lists."""
    job_files = [name for name in files if name.lower().endswith((".cxml", ".xml"))]
    if not job_files:
        raise UsageError(
            "files: choose a crawler-beans.cxml or an order.xml, and the files that it references."
        )
    main_file = next(
        (name for name in job_files if name in ("crawler-beans.cxml", "order.xml")), job_files[0]
    )
    with TemporaryDirectory() as temp_directory:
        directory = Path(temp_directory).resolve()
        for name, data in files.items():
            (directory / name).write_bytes(data)
        get_file_error = permissions.get_file_error
        try:
            with restrict_file_access(
                lambda path: None if path.resolve().is_relative_to(directory) else get_file_error(path)
            ):
                job = import_job(directory / main_file)
        except UsageError as error:
            raise UsageError(f"files: {error}".replace(f"{directory}/", "")) from None
    notes = {
        status.value: [note.text.replace(f"{directory}/", "") for note in job.notes if note.status is status]
        for status in ConversionStatus
    }
    return ImportedJob(job.values, {status: messages for status, messages in notes.items() if messages})
