import shutil
import sys

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.processes import ROOT, serving

expect.set_options(timeout=60_000)


@pytest.fixture(scope="session")
def browser():
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture(scope="session")
def app():
    with serving([sys.executable, ROOT / "app.py"]) as url:
        yield url


@pytest.fixture
def page(browser):
    """Every test also shows that the page raises no error and asks no third party for anything."""
    context = browser.new_context(viewport={"width": 1280, "height": 1000})
    context.set_default_timeout(60_000)
    tab, faults = context.new_page(), []
    tab.on("pageerror", lambda error: faults.append(str(error)))
    own = ("http://127.0.0.1:", "data:", "blob:")
    context.on("request", lambda request: request.url.startswith(own) or faults.append(request.url))
    yield tab
    faults += tab.eval_on_selector_all("link[rel*=connect], link[rel*=dns]", "links => links.map(link => link.href)")
    context.close()
    assert faults == []
