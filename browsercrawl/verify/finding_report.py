"""Adds the reader's results to the page results, with their evidence."""

from collections.abc import Iterable

from browsercrawl.report.verification import Finding
from browsercrawl.verify.captured_page import CapturedPage, redact_text_tokens
from browsercrawl.verify.evaluation import ResultCollector
from browsercrawl.verify.exploration import ActionResult
from browsercrawl.verify.findings import Defect, Severity


def report_findings(results: Iterable[ActionResult], collector: ResultCollector) -> None:
    """A defect that several actions on a page show is listed once, with the shortest of them."""
    reported = set()
    for result in sorted(
        results, key=lambda result: (len(result.path), result.visit.device.is_mobile, result.path)
    ):
        page = result.visit.page.copy_with_index(result.visit.page.replay_index)
        failures: list[Finding] = []
        uncapturable: list[Finding] = []
        for defect in result.defects:
            is_failure = defect.severity is Severity.FAILURE
            if (key := (page.url, defect.url or defect.reason, is_failure)) not in reported:
                reported.add(key)
                (failures if is_failure else uncapturable).append(_build_finding(page, result, defect))
        collector.add_findings(page.url, failures, uncapturable, result.screenshot)


def _build_finding(page: CapturedPage, result: ActionResult, defect: Defect) -> Finding:
    action = ", then ".join(control.describe_action() for control in result.path) or "load the page"
    reason = defect.reason
    if page.replay_index.holds_secrets:  # labels and error messages are the page's own text
        action, reason = redact_text_tokens(action), redact_text_tokens(reason)
    return Finding(
        defect.finding_type,
        result.visit.device.name,
        action,
        reason,
        url=page.get_display_url(defect.url) if defect.url else "",
        method=defect.miss.request.method if defect.miss else "",
        lost_lines=list(defect.lost_lines),
    )
