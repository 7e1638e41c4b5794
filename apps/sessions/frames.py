"""The HTML that brings an open page up to date, as out-of-band swaps for htmx."""

from dataclasses import dataclass
from uuid import UUID

from django.template.loader import render_to_string
from django.utils.html import format_html

from apps.accounts.models import User
from apps.common import markup
from apps.common.text import printable
from apps.sessions import transcript
from apps.sessions.live import Preview, PreviewItem
from apps.sessions.models import Entry, Session
from playhead import CallDelta


def stored(pk: UUID, user: User, has: UUID | None) -> tuple[str, UUID | None]:
    """What a page lacks whose last entry is `has`, and the tip that it then shows. Raises `Session.DoesNotExist`."""
    session = Session.objects.visible_to(user).select_related("agent__provider", "run").get(pk=pk)
    context: dict[str, object] = {"session": session}
    if has != session.tip_id:
        number = Entry.objects.filter(pk=has).values_list("number", flat=True).first() if has else None
        oldest = session.length - transcript.PAGE
        rows = transcript.rows_from(session.tip_id, max(number or 0, oldest))
        blocks = transcript.blocks(rows)
        if known := next((n for n, row in enumerate(rows, 1) if row.pk == has), 0):
            # The page's last block may have grown. Those after it are new.
            shown = len(transcript.blocks(rows[:known]))
            grown = blocks[shown - 1] if shown and isinstance(blocks[shown - 1], transcript.Turn) else None
            context |= {"grown": grown, "added": blocks[shown:]}
        else:  # It is empty, far behind, or on another branch.
            rows = transcript.rows_from(session.tip_id, oldest)
            context |= {"replace": True, "blocks": transcript.blocks(rows), "earlier": transcript.earlier(rows)}
    return render_to_string("sessions/_update.html", context), session.tip_id


def signal(name: str) -> str:
    """Has the page raise an event, on which its parts fetch what they show."""
    return _swap("beforeend", "signal", format_html('<i data-signal="{}"></i>', name))


@dataclass
class _Shown:
    pieces: int = 0
    tail: str = ""
    """The Markdown block that is still being written."""


class PreviewWriter:
    """Remembers how much of a preview one page has, so that each frame costs only what is new."""

    def __init__(self) -> None:
        self._preview: Preview | None = None
        self._shown: list[_Shown] = []
        self._clean = False  # After a reconnect the page may still show an older preview.

    def frame(self, preview: Preview | None) -> str:
        html = []
        if preview is not self._preview or not self._clean:
            self._preview, self._shown, self._clean = preview, [], True
            html.append('<div hx-swap-oob="innerHTML:#preview"></div>')
        for position, item in enumerate(list(preview.items) if preview else []):
            if position == len(self._shown):
                self._shown.append(_Shown())
                context = {"position": position, "delta": item.first, "kind": type(item.first).__name__}
                html.append(render_to_string("sessions/_preview_item.html", context))
            html.append(self._grow(position, item))
        return "".join(html)

    def _grow(self, position: int, item: PreviewItem) -> str:
        shown = self._shown[position]
        pieces = item.pieces[shown.pieces :]
        if not pieces:
            return ""
        shown.pieces += len(pieces)
        if isinstance(item.first, CallDelta):
            return _swap("beforeend", f"preview-{position}", printable("".join(pieces)))
        text = shown.tail + "".join(pieces)
        cut = markup.settled_length(text)
        shown.tail = text[cut:]
        settled = _swap("beforebegin", f"preview-{position}", markup.markdown(text[:cut])) if cut else ""
        return settled + _swap("innerHTML", f"preview-{position}", markup.markdown(shown.tail))


def _swap(how: str, target: str, content: str) -> str:
    return format_html('<div hx-swap-oob="{}:#{}">{}</div>', how, target, content)
