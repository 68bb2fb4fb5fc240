"""The bundler accepts one subset of the ES module syntax, and rejects everything else."""

from importlib.resources import files
from pathlib import Path

import pytest

from browsercrawl.browser.bundler import BundleError, build_bundle, bundle_module

ENTRY_PATHS = (
    "agent/index.js",
    "hooks/index.js",
    "recording/passwords.js",
    "recording/snapshot.js",
    "replay/clock.js",
    "replay/reader.js",
    "replay/seeded_random.js",
    "replay/text.js",
    "submit_form.js",
)


def test_modules_run_once_in_dependency_order_with_private_scopes(harness):
    sources = {
        "shared/log.js": "export const log = ['log'];",
        "app/effect.js": "import { log } from '../shared/log.js';\nconst name = 'effect';\nlog.push(name);",
        "app/count.js": "const name = 2;\nexport function* generateCounts() { yield name; }",
        "app/index.js": (
            "import './effect.js';\n"
            "import { log } from '../shared/log.js';\n"
            "import {\n  generateCounts,\n} from './count.js';\n"
            "const name = 'index';\n"
            "export async function getResult() { return [...log, name, ...generateCounts()]; }"
        ),
    }
    script = build_bundle("app/index.js", sources.__getitem__)
    page = harness.run(harness.tab.ensure_open()).page
    assert harness.run(page.evaluate(f"{script}.getResult()")) == ["log", "effect", "index", 2]


@pytest.mark.parametrize(
    ("source", "expected_message"),
    [
        ("import { hidden } from './other.js';", "index.js imports hidden, which other.js does not export"),
        ("import './cycle.js';", "import cycle: index.js -> cycle.js -> index.js"),
        ("import { value as alias } from './other.js';", "imports value as alias"),
        ("import * as other from './other.js';", "unsupported module syntax"),
        ("import { value } from 'package';", "unsupported module syntax"),
        ("export let count = 0;", "unsupported module syntax: export let"),
        ("export default 1;", "unsupported module syntax"),
        ("export const { max } = Math;", "unsupported module syntax"),
    ],
)
def test_invalid_module_is_rejected(source, expected_message):
    sources = {
        "index.js": source,
        "other.js": "const hidden = 1;\nexport const value = 2;",
        "cycle.js": "import './index.js';",
    }
    with pytest.raises(BundleError, match=expected_message):
        build_bundle("index.js", sources.__getitem__)


def test_every_module_is_in_a_bundle():
    directory = Path(files("browsercrawl.browser") / "js")
    bundles = "".join(map(bundle_module, ENTRY_PATHS))
    paths = [path.relative_to(directory).as_posix() for path in directory.rglob("*.js")]
    assert [path for path in paths if f"// {path}\n" not in bundles] == []
