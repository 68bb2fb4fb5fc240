"""`capture --key` writes a signed WACZ and prints its path."""

import re

from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from browsercrawl.storage.directory import CrawlDirectory
from browsercrawl.wacz.export import export_wacz


def test_key_option_produces_signed_wacz(cli, server, tmp_path):
    key, private_key = tmp_path / "key.pem", ec.generate_private_key(ec.SECP384R1())
    key.write_bytes(private_key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
    seed = server.add_response("/", "<p>A story")
    run = cli.capture(seed, "--render", "never", "--key", key).expect(0)
    (wacz,) = run.directory.glob("*.wacz")
    assert f"WACZ: {wacz}" in run.stdout
    signer = re.search(r"signed by (the key with SHA-256 \w{64})", run.stdout)[1]
    assert f"Signed by {signer}" in cli.run("verify", wacz, "--fixity-only").expect(0).stdout
    cli.run("verify", run.directory, "--fixity-only").expect(0)
    assert signer in (run.directory / "reports/index.html").read_text()
    assert f"the signed {wacz}" in cli.run("prune", run.directory, "--match", ".").expect(0).stderr

    signed_bytes = wacz.read_bytes()
    export_result = export_wacz(CrawlDirectory(run.directory))  # as at the end of a resume
    assert export_result.set_aside.read_bytes() == signed_bytes
    assert export_wacz(CrawlDirectory(run.directory)).set_aside is None
