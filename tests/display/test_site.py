"""The site, as `start.py site` builds it, in a browser that has no network."""

import subprocess
import sys
from shutil import which

import pytest
from helpers import ROOT
from playwright.sync_api import expect, sync_playwright

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not which("chromium"), reason="needs chromium on the PATH")]


def test_the_site_works_with_no_network(tmp_path):
    pytest.importorskip("sphinx", reason="needs Sphinx, which `python3 start.py site` installs")
    site = tmp_path / "site"
    subprocess.run([sys.executable, "-m", "sphinx", "-W", "-c", ROOT / "docs/site", ROOT, site], check=True)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=which("chromium")).new_page(offline=True)
        failed = []
        page.on("requestfailed", lambda request: failed.append(request.url))

        page.goto((site / "index.html").as_uri())
        page.get_by_placeholder("Search").fill("Bradley")
        page.get_by_placeholder("Search").press("Enter")
        page.locator("#search-results").get_by_role("link", name="Learning from preferences").first.click()
        expect(page.locator(".equation math").first).to_be_visible()

        for notebook in sorted(site.glob("notebooks/*.html")):
            page.goto(notebook.as_uri())
            assert not any("\\" in text for text in page.locator("math").all_text_contents()), notebook.name

        page.goto((site / "notebooks/00_first_agent.html").as_uri())
        outcome = page.locator("details[open] > div > details", has_text="Outcome").first
        outcome.locator("summary").click()
        expect(outcome.locator("img").first).to_be_visible()

        page.goto((site / "docs/site/api.html").as_uri())
        expect(page.locator("article")).to_contain_text("Train agent in place")
        assert failed == []
