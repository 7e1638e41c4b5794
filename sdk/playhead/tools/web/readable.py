"""An HTML page as Markdown, without what surrounds its content."""

import re
import warnings
from urllib.parse import urljoin

from bs4 import BeautifulSoup, Tag, UnusualUsageWarning
from markdownify import MarkdownConverter

_NOT_CONTENT = {"script", "style", "template", "svg", "canvas", "iframe", "object", "select", "title", "nav"}
_INVISIBLE = re.compile(r"display\s*:\s*none|visibility\s*:\s*hidden", re.IGNORECASE)
_BLOCKS = ["p", "div", "li", "tr", "br", "pre", "h1", "h2", "h3", "h4", "h5", "h6"]


def readable(html: str, url: str) -> str:
    with warnings.catch_warnings(action="ignore", category=UnusualUsageWarning):
        page = BeautifulSoup(re.sub("\r\n?", "\n", html), "html.parser")
    heading = next((title for title in page.find_all("title") if not title.find_parent("svg")), None)
    title = " ".join(heading.get_text().split()) if heading else ""
    base = page.find("base", href=True)
    url = _absolute(url, base["href"]) or url if base else url
    for tag in page.find_all(_is_clutter):
        tag.extract()
    main = page.find("main") or page.find(None, role="main")
    content = main if main and main.get_text(strip=True) else page
    _resolve_links(content, url)
    text = re.sub(r"\n{3,}", "\n\n", _markdown(content)).strip()
    return f"Title: {title}\n\n{text}" if title and text else text


def _is_clutter(tag: Tag) -> bool:
    if tag.name in ("html", "body"):  # Some are hidden until their script has run.
        return False
    hidden = tag.get("hidden") not in (None, "until-found") or bool(_INVISIBLE.search(str(tag.get("style", ""))))
    return hidden or tag.name in _NOT_CONTENT or tag.get("role") == "navigation"


def _resolve_links(content: Tag, url: str) -> None:
    for tag in content.find_all(["a", "img"]):
        attribute = "href" if tag.name == "a" else "src"
        target = _absolute(url, tag.get(attribute))
        if tag.name == "img" and not (target and tag.get("alt")):
            tag.replace_with(str(tag.get("alt") or ""))
        tag.attrs = {attribute: target, "alt": tag.get("alt") or ""}


def _absolute(url: str, link: object) -> str:
    """Empty for one that leads to no other page: a script, inline data, a place on this one."""
    if not isinstance(link, str) or link.startswith("#"):
        return ""
    try:
        target = urljoin(url, link.strip())
    except ValueError:
        return ""
    return target.replace(" ", "%20") if target.startswith(("http://", "https://", "mailto:")) else ""


def _markdown(content: Tag) -> str:
    converter = MarkdownConverter(
        heading_style="ATX", bullets="-", escape_underscores=False, escape_asterisks=False, table_infer_header=True
    )
    try:
        return converter.convert_soup(content)
    except RecursionError:  # Tags that are never closed nest without end.
        for block in content.find_all(_BLOCKS):
            block.insert(0, "\n")
        return content.get_text()
