"""Looks at an open page in light and dark, on a laptop and a phone, and says what is wrong with it."""

import os
import re
from pathlib import Path

from tests.support.isolation import missing

LAPTOP, PHONE = {"width": 1280, "height": 800}, {"width": 390, "height": 800}
# The first look tries every rule. The others try those that depend on colour, or on what fits and is shown.
_COLOUR = ["color-contrast", "link-in-text-block"]
_LAYOUT = ["scrollable-region-focusable", "button-name", "link-name", "label", "select-name"]
_LOOKS = [
    ("laptop", LAPTOP, "light", None),
    ("laptop", LAPTOP, "dark", _COLOUR),
    ("phone", PHONE, "dark", _COLOUR + _LAYOUT),
    ("phone", PHONE, "light", _COLOUR),
]
_TWO_FRAMES = "new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))"
_FINDINGS = """async (runOnly) => {
  await new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)));
  const grave = ({ impact }) => impact === "serious" || impact === "critical";
  const { violations } = await axe.run({ ...(runOnly && { runOnly }), resultTypes: ["violations"], preload: false });
  const found = violations.filter(grave).map(({ id, nodes }) => `${id}: ${nodes[0].html.slice(0, 160)}`);
  const { scrollWidth, clientWidth } = document.documentElement;
  return scrollWidth > clientWidth ? [...found, `scrolls sideways, ${scrollWidth} px wide`] : found;
}"""


def axe_source():
    if not (path := os.environ.get("EVALWEB_TEST_AXE")):
        missing("EVALWEB_TEST_AXE, the path of axe.min.js (npm install axe-core@4.14.1)")
    return Path(path).read_text("utf-8")


class Looker:
    """Collects `findings`. With EVALWEB_TEST_SCREENSHOTS, it saves each look in that folder."""

    def __init__(self, page, axe):
        self.page, self.findings = page, []
        self._pending = set()
        page.add_init_script(axe)
        # What the page before had under way never ends.
        page.on("framenavigated", lambda _: self._pending.clear())
        page.on("request", lambda request: self._pending.add(request))
        page.on("requestfinished", lambda request: self._pending.discard(request))
        page.on("requestfailed", lambda request: self._pending.discard(request))

    def open(self, address, status=200):
        self.page.set_viewport_size(LAPTOP)
        assert self.page.goto(address).status == status, address
        self._settle()

    def look(self, name):
        page = self.page
        for device, size, scheme, rules in _LOOKS:
            page.set_viewport_size(size)
            page.emulate_media(color_scheme=scheme)
            found = [*page.evaluate(_FINDINGS, rules), *page.problems]
            self.findings += [f"{name} ({device}, {scheme}): {each}" for each in found]
            page.problems.clear()
            if folder := os.environ.get("EVALWEB_TEST_SCREENSHOTS"):
                file = re.sub(r"\W+", "-", f"{name} {device} {scheme}")
                page.screenshot(path=Path(folder, f"{file}.png"), full_page=True)

    def _settle(self):
        """Until every panel has come, and those that it asks for in turn."""
        self.page.evaluate(_TWO_FRAMES)
        while self._pending:
            self.page.evaluate(_TWO_FRAMES)
