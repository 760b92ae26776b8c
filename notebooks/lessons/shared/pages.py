"""Text and tables as HTML. Whatever a model wrote stays text."""

from html import escape

import pandas as pd

SHADED = "white-space:pre-wrap;margin:0 0 6px 0;padding:4px;line-height:1.3;background-color:rgba(128,128,128,0.12)"


def as_text(text: str) -> str:
    return f'<pre style="{SHADED}">{escape(text)}</pre>'


def as_html(table: pd.DataFrame) -> str:
    """Long text is shown whole, and MathJax is told to leave it alone."""
    with pd.option_context("display.max_colwidth", None):
        html = table.to_html(border=0, justify="left", classes="tex2jax_ignore mathjax_ignore")
    return html.replace("<td>", '<td style="text-align:left">')


def as_columns(columns: list[str]) -> str:
    """Pieces of HTML side by side, or one below the other on a narrow page."""
    cells = "".join(f'<div style="flex:1;min-width:260px">{column}</div>' for column in columns)
    return f'<div class="mathjax_ignore tex2jax_ignore" style="display:flex;flex-wrap:wrap;gap:24px">{cells}</div>'
