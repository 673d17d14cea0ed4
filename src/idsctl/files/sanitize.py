"""Whole columns of text from an input, made fit to be shown on a terminal."""

import polars as pl


def sanitize(text: pl.Expr) -> pl.Expr:
    """Replace what drives a terminal, breaks a line or turns the direction of writing."""
    return text.str.replace_all(
        r"[\p{Cc}\p{Zl}\p{Zp}\p{Bidi_Control}]", "\N{REPLACEMENT CHARACTER}"
    )
