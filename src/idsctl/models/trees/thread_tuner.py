"""Finding how many threads get through the rounds of a loop soonest, while it runs."""

from itertools import cycle

_WINDOW = 0.05
"""The least seconds to measure for: several of the scheduler's time slices."""
_WINDOWS_BETWEEN_TRIALS = 20
_CLEAR_GAIN = 0.9


class ThreadTuner:
    """Chooses the number of threads by hill climbing.

    Threads that wait for each other every few microseconds are far slower than a single one when
    other programs want the cores. So now and then, half or twice as many are tried.
    """

    def __init__(self, max_threads: int) -> None:
        self._max_threads = self._best = self._threads = max_threads
        self._steps = cycle([0.5, 2])
        self._began: float | None = None
        self._rounds = 0
        self._pace = self._pace_at_trial = 0.0
        """Seconds for a round with the best number: lately, and when another was last tried."""
        self._next_trial = 0.0

    def after_round(self, now: float) -> int:
        """Note that a round has ended, and return the number of threads for the next."""
        if self._began is None:  # The first round also sets things up, so it is not measured.
            self._began = now
            return self._threads
        self._rounds += 1
        if (seconds := now - self._began) < _WINDOW or self._max_threads == 1:
            return self._threads
        pace, self._began, self._rounds = seconds / self._rounds, now, 0
        if self._threads == self._best:
            self._pace = pace
            if now >= self._next_trial or pace > 2 * self._pace_at_trial:
                self._pace_at_trial, self._threads = pace, self._neighbour()
        elif pace < _CLEAR_GAIN * self._pace:
            self._best, self._next_trial = self._threads, now
            next(self._steps)  # The same way again.
        else:
            self._threads, self._next_trial = self._best, now + _WINDOWS_BETWEEN_TRIALS * seconds
        return self._threads

    def _neighbour(self) -> int:
        counts = (min(self._max_threads, max(1, int(self._best * step))) for step in self._steps)
        return next(count for count in counts if count != self._best)
