"""Deciding, by the clock, how much of a program to share among threads.

Whether a second core helps depends on what else it is doing and on how far its cache is from the first's,
and both can change during a run. Results are the same under every plan, so trying the others is safe.
"""

from __future__ import annotations

import enum

#: Steps are timed in rounds of at least this many seconds.
ROUND = 0.004


class Plan(enum.IntEnum):
    SHARE_ALL = 0
    SHARE_LARGE = 1
    ALONE = 2


class Pace:
    """Keeps to the plan that was quickest, and now and then gives each of the others a round."""

    def __init__(self) -> None:
        self.plan = self._best = Plan.SHARE_ALL
        self._cost = 0.0  # seconds for a step under the best plan, smoothed
        self._seconds, self._steps, self._round = 0.0, 0, 0
        #: For each plan, how many rounds to wait after its next lost trial, and the round of that trial.
        self._patience = dict.fromkeys(Plan, 4)
        self._due = {Plan.SHARE_ALL: 0, Plan.SHARE_LARGE: 6, Plan.ALONE: 4}

    def record(self, seconds: float, steps: int) -> None:
        self._seconds += seconds
        self._steps += steps
        if self._seconds < ROUND or not self._steps:
            return
        cost, self._seconds, self._steps = self._seconds / self._steps, 0.0, 0
        self._round += 1
        if self.plan is self._best:
            self._cost = cost if self._round <= 2 else 0.75 * self._cost + 0.25 * cost
        elif cost < 0.97 * self._cost:
            self._patience[self._best], self._due[self._best] = 4, self._round + 4
            self._best, self._cost = self.plan, cost
        else:  # wait until what the trial lost is a hundredth of the time, but get there gradually
            self._patience[self.plan] = min(
                3 * self._patience[self.plan], 16 + int(100 * (cost / self._cost - 1))
            )
            self._due[self.plan] = self._round + min(self._patience[self.plan], 250)
        overdue = [plan for plan in Plan if plan is not self._best and self._due[plan] <= self._round]
        self.plan = overdue[0] if overdue and self.plan is self._best else self._best
