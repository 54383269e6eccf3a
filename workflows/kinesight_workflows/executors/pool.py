"""`extract_clips` under the name by which `dataset.py` calls it."""

from types import SimpleNamespace
from typing import Any

from kinesight.features import Features
from kinesight.store import Store
from kinesight_workflows.extract import extract_clips


def extract_files(items: Any, url: Any, preset: Any, settings: Any, advance: Any) -> list[Any]:
    done = extract_clips({c: path for path, c in items}, Features(Store(url), preset), settings)
    advance(len(items))
    return [SimpleNamespace(clip=clip, error=error) for clip, error in done.failures.items()]
