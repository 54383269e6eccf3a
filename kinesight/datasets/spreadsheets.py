"""Keeps users' text from running as a formula when a CSV file is opened in a spreadsheet."""

import re

# A spreadsheet runs a cell that starts so, unless an apostrophe comes first.
_FORMULA = r"'*\s*[=+\-@]"


def spreadsheet_safe(text: str) -> str:
    return f"'{text}" if re.match(_FORMULA, text) else text


def as_typed(cell: str) -> str:
    """Undoes `spreadsheet_safe`."""
    return re.sub(f"^'(?={_FORMULA})", "", cell)
