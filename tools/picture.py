"""Takes the README's picture of a page: python tools/picture.py sample.html docs/page.png"""

import argparse
import shutil
from pathlib import Path

from playwright.sync_api import sync_playwright


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("page", type=Path)
    parser.add_argument("picture", type=Path)
    parser.add_argument("--until", default="#problem-1", help="a CSS selector: the picture ends below it")
    parser.add_argument("--width", type=int, default=1040)
    parser.add_argument("--dark", action="store_true")
    options = parser.parse_args()
    if not options.page.is_file():
        parser.error(f"{options.page} is not a file")
    if not (program := next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)):
        parser.error("Chromium is not on PATH. Run: tools/browser.sh")

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=program).new_page(
            viewport={"width": options.width, "height": 800},
            device_scale_factor=1.5,
            color_scheme="dark" if options.dark else "light",
        )
        page.goto(options.page.resolve().as_uri())
        if not (last := page.query_selector(options.until)) or not (box := last.bounding_box()):
            parser.error(f"the page shows nothing that matches {options.until}")
        height = box["y"] + box["height"] + 20
        page.screenshot(
            path=options.picture, full_page=True, clip={"x": 0, "y": 0, "width": options.width, "height": height}
        )


if __name__ == "__main__":
    main()
