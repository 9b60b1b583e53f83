"""The machine's own Chromium, headless."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.testbed import Missing

_NAMES = (
    "chromium",
    "chromium-browser",
    "google-chrome",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
)
_LOOPBACK_ONLY = [
    "--no-proxy-server",
    "--disable-quic",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
]


@contextmanager
def chromium():
    if not (program := next(filter(None, map(shutil.which, _NAMES)), None)):
        raise Missing("neither Chromium nor Chrome is installed")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=_LOOPBACK_ONLY)
        try:
            yield browser
        finally:
            browser.close()
