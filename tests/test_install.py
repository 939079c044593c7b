"""The product works when installed away from the checkout. Only its dependencies come from this environment."""

import json
import subprocess
import sys
import urllib.request

import pytest

from tests.support.processes import ROOT, environment, serving

PIP = [sys.executable, "-m", "pip", "--quiet"]


def installed(package, folder):
    """The installed command, and the settings that run it away from the checkout."""
    target = folder / "installed"
    subprocess.run([*PIP, "install", "--no-deps", "--target", target, package], check=True)
    packages = {path.name for path in target.iterdir() if (path / "__init__.py").exists()}
    assert packages == {"inspector", "parsers", "views", "quantkernels"}
    return target / "bin/quantscope", {"cwd": folder, "env": environment(PYTHONPATH=str(target))}


def test_a_wheel_quantizes(tiny_gguf, tmp_path):
    subprocess.run([*PIP, "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT], check=True)
    (wheel,) = tmp_path.glob("*.whl")
    script, away = installed(wheel, tmp_path)
    command = [script, "quantize", tiny_gguf, "blk.0.ffn_up", "--scheme", "Q4_0", "--batch", "1", "--backend", "cpu"]
    (result,) = json.loads(subprocess.check_output([*command, "--json"], **away))["results"]
    assert (result["backend"], len(result["latency"])) == ("cpu", 1)


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="this is not a git checkout")
def test_an_install_from_git_serves_the_page(tiny_gguf, tmp_path):
    script, away = installed(f"git+{ROOT.as_uri()}", tmp_path)
    with serving([script, "open", tiny_gguf], **away) as url, urllib.request.urlopen(url) as page:
        assert "Synthetic mixture of experts" in page.read().decode()
