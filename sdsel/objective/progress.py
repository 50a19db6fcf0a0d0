"""The progress bar."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from sdsel.scoring.batch_scorer import BatchScorer

_FORMAT = "{l_bar}{bar}| {n:.0f}/{total} subsets [{elapsed}<{remaining}{postfix}]"


class Progress:
    """What a search reports as it goes. This base shows nothing."""

    def __init__(self) -> None:
        self._expected = self._finished = 0

    def count_left(self) -> int:
        """Return about how many subsets are still to be scored."""
        return self._expected - self._finished

    def expect(self, count: int) -> None:
        """Announce that about this many more subsets will be scored."""
        self._expected += count

    def advance(self, count: float) -> None:
        """Count part of the current batch as done. Any thread may call this."""

    def finish_batch(self, count: int, best: float) -> None:
        """Count a whole batch as done, and note the best score so far."""
        self._finished += count


class Bar(Progress):
    """A bar for a terminal or a notebook, with the time left and the best score."""

    def __init__(self, title: str) -> None:
        from tqdm.auto import tqdm  # slow to import

        super().__init__()
        self.bar = tqdm(
            desc=title, total=1, smoothing=0.1, miniters=0, bar_format=_FORMAT
        )
        self._lock = threading.Lock()

    def expect(self, count: int) -> None:
        super().expect(count)
        first = self.bar.total == 1
        self._resize(self._expected)
        if first:
            self.bar.refresh()

    def advance(self, count: float) -> None:
        with self._lock:
            self.bar.update(min(count, self.bar.total - self.bar.n))

    def finish_batch(self, count: int, best: float) -> None:
        super().finish_batch(count, best)
        self._resize(self._expected)
        self.bar.set_postfix_str(f"best score {best:.4g}", refresh=False)
        self.bar.update(self._finished - self.bar.n)

    def complete(self) -> None:
        """Fill the bar, even if the search stopped early."""
        self._resize(0)

    def _resize(self, total: int) -> None:
        self.bar.total = max(total, self._finished, 1)
        if hasattr(self.bar, "container"):  # a notebook's widget has its own maximum
            self.bar.container.children[1].max = self.bar.total


@contextmanager
def show_progress(title: str, scorer: BatchScorer, verbose: int) -> Iterator[Progress]:
    """Show a bar and the scorer's notices, if `verbose`."""
    if verbose and scorer.notice:
        print(f"{title}: {scorer.notice}")
    progress = Bar(title) if verbose else Progress()
    scorer.tick, scorer.count_left = progress.advance, progress.count_left
    if not isinstance(progress, Bar):
        yield progress
        return
    scorer.tell = lambda message: progress.bar.write(f"{title}: {message}")
    with progress.bar, ExitStack() as stack:
        if scorer.compiles:
            from sdsel.kernels.compiled import when_compiling

            notice = f"Compiling the {scorer.name} engine, once for all runs."
            stack.enter_context(when_compiling(lambda: scorer.tell(notice)))
        yield progress
        progress.complete()
