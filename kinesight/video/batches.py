"""Work on many videos or clips at once, where an unreadable one must not stop the rest."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from kinesight.errors import NotFoundError, VideoError

Item = TypeVar("Item")
Result = TypeVar("Result")
Unreadable = VideoError | NotFoundError


def read_each(
    read: Callable[[Item], Result],
    items: Iterable[Item],
    threads: int,
    on_fraction: Callable[[float], None],
) -> dict[Item, Result | Unreadable]:
    """Each distinct item's result, or the reason why it cannot be read, in the items' order."""
    results: dict[Item, Result | Unreadable] = {}
    pool = ThreadPoolExecutor(threads)
    try:
        futures = {item: pool.submit(read, item) for item in dict.fromkeys(items)}
        for item, future in futures.items():
            try:
                results[item] = future.result()
            except (VideoError, NotFoundError) as error:
                results[item] = error
            on_fraction(len(results) / len(futures))
    finally:
        pool.shutdown(cancel_futures=True)
    return results
