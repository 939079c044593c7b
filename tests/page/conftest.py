import shutil
import sys

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.processes import ROOT, serving

expect.set_options(timeout=60_000)

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
ARGUMENTS = ["--disable-gpu", "--force-prefers-reduced-motion"]


@pytest.fixture(scope="session")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=ARGUMENTS)


@pytest.fixture(scope="session")
def app():
    with serving([sys.executable, ROOT / "app.py"]) as url:
        yield url


@pytest.fixture(scope="session")
def profile(browser, tmp_path_factory):
    """One for all tests: with a cache on disk, the page's scripts are not sent and compiled again for each."""
    settings = {"executable_path": CHROMIUM, "viewport": {"width": 1280, "height": 1000}, "args": ARGUMENTS}
    with browser.browser_type.launch_persistent_context(tmp_path_factory.mktemp("profile"), **settings) as context:
        context.set_default_timeout(60_000)
        yield context


@pytest.fixture
def page(profile):
    """Every test also shows that the page raises no error and asks no third party for anything."""
    tab, faults = profile.new_page(), []
    tab.on("pageerror", lambda error: faults.append(str(error)))
    own = ("http://127.0.0.1:", "data:", "blob:")
    tab.on("request", lambda request: request.url.startswith(own) or faults.append(request.url))
    yield tab
    faults += tab.eval_on_selector_all("link[rel*=connect], link[rel*=dns]", "links => links.map(link => link.href)")
    tab.close()
    assert faults == []
