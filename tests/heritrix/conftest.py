from typing import NamedTuple

import pytest

from browsercrawl.heritrix.importer import import_job
from browsercrawl.model import Candidate
from browsercrawl.policy.scope import Scope
from browsercrawl.settings.job_file import dump_yaml
from browsercrawl.settings.loading import load_stored_settings
from browsercrawl.settings.model import Settings


class ImportResult(NamedTuple):
    settings: Settings
    text: str
    notes: str

    def allows(self, url, hop_path="L"):
        return (
            Scope(self.settings)
            .check_candidate(Candidate(url, "http://elsewhere.example/", hop_path))
            .allowed
        )


@pytest.fixture
def import_xml(tmp_path):
    """Imports XML, and loads the job file that would be printed."""

    def run(xml):
        (tmp_path / "job.xml").write_text(xml)
        job = import_job(tmp_path / "job.xml")
        (tmp_path / "job.yaml").write_text(text := dump_yaml(job.values))
        notes = "\n".join(f"{note.status.name} {note.text}" for note in job.notes)
        return ImportResult(load_stored_settings(tmp_path / "job.yaml"), text, notes)

    return run
