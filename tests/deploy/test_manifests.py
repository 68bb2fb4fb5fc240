"""Validates the files in deploy/ with Kubernetes and Docker Compose, and runs their commands."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from tests.support.command import Run
from tests.support.external_servers import find_free_port, run_server
from tests.support.external_tools import ROOT, build_cached, run_setup_command
from tests.support.mock_server import make_page

DEPLOY = ROOT / "deploy"
TOKEN = "only-for-this-test"


def run_command(*command, **options):
    result = subprocess.run([*map(str, command)], capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def bin_directory():
    packages = ("kubernetes-server", "kubernetes-client", "etcd", "docker-compose")

    def install(directory):
        run_setup_command(
            "micromamba", "create", "--yes", f"--prefix={directory}/env", "--channel=conda-forge", *packages
        )

    return build_cached("deploy", " ".join(packages), install) / "env/bin"


@pytest.fixture
def kubectl(bin_directory, tmp_path):
    """The kubectl command for a temporary API server on loopback, which has no nodes."""
    etcd_url, peer, port = (
        f"http://127.0.0.1:{find_free_port()}",
        f"http://127.0.0.1:{find_free_port()}",
        find_free_port(),
    )
    key = tmp_path / "accounts.pem"
    run_command("openssl", "genrsa", "-out", key, 2048)
    (tmp_path / "tokens").write_text(f"{TOKEN},admin,admin,system:masters\n")
    (tmp_path / "etcd").mkdir()
    etcd = [
        *(bin_directory / "etcd", f"--listen-client-urls={etcd_url}", f"--advertise-client-urls={etcd_url}"),
        *(
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
        ),
    ]
    api_server = [
        *(
            bin_directory / "kube-apiserver",
            f"--etcd-servers={etcd_url}",
            f"--secure-port={port}",
            "--cert-dir=.",
        ),
        *("--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none"),
        *(f"--service-account-key-file={key}", f"--service-account-signing-key-file={key}"),
        *(
            "--service-account-issuer=test",
            "--token-auth-file=tokens",
            "--service-cluster-ip-range=10.0.0.0/24",
        ),
    ]
    kubectl_command = [
        *(bin_directory / "kubectl", f"--kubeconfig={os.devnull}", f"--server=https://127.0.0.1:{port}"),
        *(f"--token={TOKEN}", f"--certificate-authority={tmp_path}/apiserver.crt", f"--cache-dir={tmp_path}"),
    ]

    def is_ready():
        return subprocess.run([*kubectl_command, "get", "--raw=/readyz"], capture_output=True).returncode == 0

    with run_server(etcd, tmp_path / "etcd", lambda: True), run_server(api_server, tmp_path, is_ready):
        yield kubectl_command


@pytest.mark.outside
def test_manifests_pass_restricted_pod_security(kubectl):
    run_command(*kubectl, "create", "namespace", "archive")
    run_command(*kubectl, "label", "namespace", "archive", "pod-security.kubernetes.io/warn=restricted")
    kubectl += ["--namespace=archive", "--warnings-as-errors", "--output=json"]
    resources = json.loads(run_command(*kubectl, "apply", "--validate=strict", "-k", DEPLOY / "kubernetes"))[
        "items"
    ]
    jobs = {item["metadata"]["name"]: item["spec"] for item in resources if item["kind"] == "Job"}
    assert set(jobs) == {"browsercrawl-crawl", "browsercrawl-workers", "browsercrawl-batch"}
    batch = jobs["browsercrawl-batch"]
    arguments = batch["template"]["spec"]["containers"][0]["args"]
    assert int(arguments[arguments.index("--shards") + 1]) == batch["completions"]
    run = json.loads(run_command(*kubectl, "create", "job", "now", "--from=cronjob/browsercrawl-recrawl"))
    assert run["spec"]["template"]["metadata"]["labels"]["batch.kubernetes.io/job-name"] == "now"


@pytest.mark.outside
def test_compose_file_is_valid(bin_directory):
    variables = {"URL": "https://example.org/", "POSTGRES_PASSWORD": "a/b@c"}
    command = [bin_directory / "docker-compose", "--file", DEPLOY / "compose.yaml", "config", "--format=json"]
    services = json.loads(run_command(*command, env=variables))["services"]
    assert services["crawl"]["command"] == ["crawl", variables["URL"]]
    assert services["worker"]["environment"] == services["crawl"]["environment"]
    assert services["worker"]["environment"]["PGPASSWORD"] == variables["POSTGRES_PASSWORD"]


def test_recrawl_uses_last_finished_run(server, tmp_path):
    manifest = YAML(typ="safe").load(DEPLOY / "kubernetes/recrawl.yaml")
    (container,) = manifest["spec"]["jobTemplate"]["spec"]["template"]["spec"]["containers"]
    url = server.add_response("/", make_page())
    environment = {item["name"]: item.get("value") for item in container["env"]} | {
        "PATH": os.pathsep.join([str(DEPLOY), str(Path(sys.executable).parent), os.environ["PATH"]]),
        "SERIES": str(tmp_path),
        "BROWSERCRAWL_SEEDS": url,
        "BROWSERCRAWL_CONTACT": url,
        "BROWSERCRAWL_RENDER": "never",
    }
    (tmp_path / "run-2").mkdir()  # an unfinished run
    for run in ("run-1", "run-3", "run-3"):
        run_command("sh", "-c", *container["args"], env=environment | {"RUN": run})
    assert [record.type for record in Run.from_directory(tmp_path / "run-3").find_records(url)] == ["revisit"]
    assert len(server.get_requests("/")) == 2
