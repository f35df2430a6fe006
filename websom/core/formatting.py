"""Wording that messages, headings and terminal output share."""


def format_count(count: int, noun: str) -> str:
    """Format a count with its noun, as in "1 document" and "1,200 documents"."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"
