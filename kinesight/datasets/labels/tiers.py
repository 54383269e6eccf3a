"""Which of ELAN's tiers, or of VIA's attributes, hold the labels."""

from pathlib import Path

from kinesight.datasets.labels.columns import given_meaning
from kinesight.datasets.labels.rows import Hints, LabelSet
from kinesight.datasets.labels.text import listed
from kinesight.errors import UsageError


def choose_tiers(
    found: LabelSet, file: Path, kind: str, names: list[str], usual: set[str], hints: Hints
) -> set[str]:
    """Those of `names` that `--column` calls labels, or else the `usual`. Reports the others."""
    meanings = {name: given_meaning(name, hints.columns) for name in names}
    for name, meaning in meanings.items():
        if meaning not in (None, "label", "ignore"):
            raise UsageError(f'--column: the {kind} "{name}" of {file} can be label or ignore.')
    how = f'Choose with --column "{kind.upper()}=label" or --column "{kind.upper()}=ignore".'
    # A choice holds for all the files of a folder, even one that lacks the chosen tier.
    if any(given_meaning(name, hints.columns) == "label" for name in hints.columns):
        chosen = {name for name in names if meanings[name] == "label"}
    else:
        chosen = {name for name in names if name in usual and not meanings[name]}
        if len(chosen) > 1:
            message = f"The {kind}s {listed(sorted(chosen))} are all read as labels. {how}"
            found.warn("several_sources", str(file), message)
    if unread := [name for name in names if name not in chosen and not meanings[name]]:
        message = f"{kind.capitalize()}s that are not read: {listed(unread)}. {how}"
        found.warn("unread_annotation", str(file), message)
    return chosen
