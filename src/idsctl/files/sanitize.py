"""Making untrusted text safe to show. Every report and message goes through one of these two.

Neither lets through what drives a terminal, breaks a line or turns the direction of writing.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import polars as pl


def printable(text: str) -> str:
    """Escape each unprintable character, as `\\x1b`, so that a reader sees even invisible ones."""
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def sanitize(text: "pl.Expr") -> "pl.Expr":
    """Replace the unsafe characters in a column of data with U+FFFD, and keep all others."""
    return text.str.replace_all(
        r"[\p{Cc}\p{Zl}\p{Zp}\p{Bidi_Control}]", "\N{REPLACEMENT CHARACTER}"
    )
