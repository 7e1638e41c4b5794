"""axe, and a look for what sticks out at phone width. EVERY_PAGE=1 takes every page, and both themes of each."""

import os
from pathlib import Path

import pytest

from tests.browser import seeding

pytestmark = pytest.mark.skipif(
    not os.environ.get("AXE_CORE"), reason="Needs in AXE_CORE the prefix under which npm installed axe-core."
)
EVERY_PAGE = bool(os.environ.get("EVERY_PAGE"))
DESK, PHONE = {"width": 1440, "height": 900}, {"width": 390, "height": 800}
VIOLATIONS = """async (rules) => {
  const tags = ["wcag2a", "wcag2aa", "wcag21a", "wcag21aa", "wcag22aa", "best-practice"];
  const { violations } = await axe.run({ runOnly: rules ?? tags, resultTypes: ["violations"], preload: false });
  return violations.flatMap(({ id, nodes }) => nodes.map(({ target, html }) => `${id}: ${target} ${html.slice(0, 120)}`));
}"""
STICKING_OUT = """() => {
  const isFrame = (box) => box.matches("html, body, main, .main, .workspace, .scroller, .tab-body, dialog");
  const isHeld = (box) => !!box && ((!isFrame(box) && getComputedStyle(box).overflowX !== "visible") || isHeld(box.parentElement));
  const sticksOut = (box) => box.getBoundingClientRect().right > innerWidth + 1 && !isHeld(box.parentElement);
  const scrolls = (box) => isFrame(box) && box.scrollWidth > box.clientWidth + 1;
  return [...document.querySelectorAll("*")]
    .filter((box) => box.checkVisibility() && (scrolls(box) || sticksOut(box)))
    .map((box) => `overflow: ${box.cloneNode().outerHTML.slice(0, 120)}`);
}"""


def show(page, url, view):
    page.set_viewport_size(DESK)
    page.emulate_media(color_scheme="light")
    page.goto(url + view.path)
    for selector in view.press:
        page.locator(selector).first.click()
    page.locator(view.shows).first.wait_for()
    page.evaluate(Path(os.environ["AXE_CORE"], "node_modules/axe-core/axe.min.js").read_text())


def faults(page):
    """Only the colours differ in the dark."""
    yield from page.evaluate(VIOLATIONS)
    page.emulate_media(color_scheme="dark")
    yield from (f"dark {each}" for each in page.evaluate(VIOLATIONS, ["color-contrast", "link-in-text-block"]))
    page.set_viewport_size(PHONE)
    yield from page.evaluate(STICKING_OUT)
    if EVERY_PAGE:
        yield from (f"phone {each}" for each in page.evaluate(VIOLATIONS))
    if page.locator("#inspector .tab-body").count():
        page.locator("#workspace").evaluate("frame => frame.classList.add('toggled-inspector')")
        yield from page.evaluate(STICKING_OUT)


def join(page, invitation):
    page.goto(invitation)
    for field in page.locator("[type=password]").all():
        field.fill("a long enough password")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    return page.context.cookies()


def test_pages_pass_axe_and_fit_a_phone(context, cookies, workbench, server):
    shop, page = seeding.Shop(workbench, server), context.new_page()
    views, people = seeding.main_views(shop), {"owner": cookies, "nobody": []}
    if EVERY_PAGE:
        views |= seeding.other_views(shop)
        people["member"] = join(page, shop.joining)

    found = []
    for name, view in views.items():
        context.clear_cookies()
        context.add_cookies(people[view.who])
        show(page, workbench.url, view)
        found += [f"{name}: {fault}" for fault in faults(page)]

    assert not found, "\n".join(found)
