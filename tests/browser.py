"""A real Chromium, and what a page must never do in it."""

import os
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

PHONE = {"width": 360, "height": 740}
MARKUP = """</p></details></textarea><script>window.ran=1</script><img src=x onerror="window.ran=1">{{ 7*7 }}"""


@contextmanager
def browsing(allow_errors=False):
    """A tab. Playwright holds this thread's event loop, so run commands before or after."""
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not program:
        required = os.environ.get("BURNISH_REQUIRE_TOOLS") == "1"
        (pytest.fail if required else pytest.skip)("Chromium is not installed. Run: tools/browser.sh")
    with sync_playwright() as playwright:
        only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        options = [only_loopback, "--disable-smooth-scrolling"]
        tab = playwright.chromium.launch(executable_path=program, args=options).new_page()
        errors = []
        # Whatever the page's policy blocks is reported here.
        tab.on("console", lambda message: errors.append(message.text) if message.type == "error" else None)
        tab.on("pageerror", lambda error: errors.append(str(error)))
        yield tab
        assert allow_errors or not errors


def assert_inert(tab, scripts=0):
    found = "[window.ran, document.scripts.length, document.images.length, performance.getEntriesByType('resource')]"
    assert tab.evaluate(found) == [None, scripts, 0, []]


def assert_fits_a_phone(tab):
    """With everything unfolded, nothing is off the screen or cut off by its card."""
    wide = tab.viewport_size
    tab.set_viewport_size(PHONE)
    too_wide = tab.evaluate("""() => {
        document.querySelectorAll("details").forEach((each) => each.open = true);
        return [document.documentElement, ...document.querySelectorAll(".decision, .card:not(.wide)")]
            .filter((each) => each.scrollWidth > each.clientWidth).map((each) => each.outerHTML.slice(0, 200));
    }""")
    assert too_wide == []
    tab.set_viewport_size(wide)
