"""A progress bar, on a terminal or in a notebook only."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")

OnProgress = Callable[[int, int | None], None]  # rows done, and rows in all if that is known

_SPEED_SECONDS = 600  # long enough to hold several parts of a slow method


@contextmanager
def progress_bar(shown: bool = True) -> Iterator[OnProgress]:
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True)
    with progress.Progress(
        "Explaining",
        progress.BarColumn(),
        "{task.fields[rows]}",
        progress.TimeRemainingColumn(),
        "left",
        speed_estimate_period=_SPEED_SECONDS,
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not (shown and (console.is_terminal or console.is_jupyter)),
    ) as bar:
        task, is_first = bar.add_task("", total=None, rows=""), True

        def show(done: int, total: int | None) -> None:
            nonlocal is_first
            rows = f"{done:,} of {total:,} rows" if total else f"{done:,} rows"
            # The rows that an earlier run did say nothing of this one's speed.
            update = bar.reset if is_first else bar.update
            update(task, completed=done, total=total or None, rows=rows)
            is_first = False

        yield show


def tracked(steps: Iterable[T], total: int, rows_in: Callable[[T], int]) -> Iterator[T]:
    """The steps, with a bar that counts their rows."""
    with progress_bar() as on_progress:
        on_progress(done := 0, total)
        for step in steps:
            on_progress(done := done + rows_in(step), total)
            yield step
