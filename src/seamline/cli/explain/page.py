"""A whole run as one HTML page: its timeline and its plans."""

from __future__ import annotations

from collections.abc import Iterable
from html import escape

from seamline.cli.explain import tracks
from seamline.cli.explain.census import Account
from seamline.report.wording import printable

# The page has no script and loads nothing, and this holds the browser to that.
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_STYLE = """
body { font: 15px/1.4 system-ui, sans-serif; color: #1c2430; background: white; margin: 2em }
h1 { font-size: 1.5em }
h2 { font-size: 1.15em; margin: 1.6em 0 0; padding-top: .8em; border-top: 1px solid #d5dae1 }
p { color: #66707c; margin: .3em 0 .8em }
"""


def page(title: str, accounts: Iterable[Account], events: list[tracks.Event]) -> str:
    title = escape(printable(title))
    parts = [
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        f"<title>{title}</title>\n<style>{_STYLE}{tracks.STYLE}</style>\n<h1>{title}</h1>",
        f"<section><h2>Timeline</h2>\n{tracks.timeline(events)}</section>",
    ]
    for account in accounts:
        parts.append(f"<section><h2>graph {escape(account.title)}</h2><p>{account.summary()}</p>")
        parts += [*(plan._repr_html_() for plan in account.plans), "</section>"]
    return "\n".join([*parts, "</html>\n"])
