"""The summary, `status`, the report and `why` name a cut pattern, and their option undoes the cut."""

import json
import shlex
from html import unescape

from tests.frontier.simulated_site import make_links


def test_each_output_names_the_cut_and_resume_undoes_it(cli, server):
    for number in range(20):
        server.add_response(f"/n/{number}", f"Page {number}" + make_links([f"/n/{min(number + 1, 19)}"]))
    options = ("--render", "never", "--delay", 0, "--set", "traps.unproductive_pages=10")
    run = cli.crawl(server.url("/n/0"), *options).expect(0)
    (cut,) = json.loads(cli.run("status", run.directory, "--json").stdout)["cut_patterns"]
    assert (cut["pattern"], cut["skipped"]) == (server.url("/n/*"), 1)

    report = unescape((run.directory / "reports/index.html").read_text())
    for output in (run.output, report, cli.run("why", run.directory, cut["example"]).output):
        assert cut["example"] in output
        assert cut["option"] in output
        assert f"1 URL skipped after {cut['fetched']} pages" in output

    assert not server.get_requests("/n/19")
    cli.run("resume", run.directory, *shlex.split(cut["option"])).expect(0)
    assert server.get_requests("/n/19")
