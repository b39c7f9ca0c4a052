"""Fits folds on this machine, several at once.

Sums round differently as threads divide them, and training magnifies that. So a fit always has
one thread, and it is the folds that are spread over the cores.
"""

import math
import time
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from functools import cached_property
from importlib import import_module

from threadpoolctl import threadpool_limits

from wsitools.models.crossval.forked import can_fork, map_forked
from wsitools.models.crossval.keys import method_keys, study_key
from wsitools.models.crossval.plan import Finished, Plan, Task
from wsitools.models.methods.learner import Learner
from wsitools.stages import workers
from wsitools.threads import one_thread, usable_cores

MOST_WORKERS = 8
"""By default. These or fewer share `WORKERS_BYTES`, and any more get as large a share."""
WORKERS_BYTES = 1_900_000_000
_SMALL_STUDY = 2000
"""Patients."""
_WORTH_FORKING_SECONDS = 1.0
"""Spent on fits so far, which is more than their imports take; and still to be spent."""


class Fitter:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self._learners: dict[int, Learner] = {}
        self._open = ExitStack()

    @cached_property
    def study_key(self) -> str:
        return study_key(self.plan)

    @cached_property
    def keys(self) -> list[str]:
        return method_keys(self.plan.study, self.study_key)

    def prepare(self, methods: Iterable[int]) -> None:
        """Builds the learners, which is when they refuse input that they cannot use."""
        for method in sorted(set(methods) - self._learners.keys()):
            chosen = self.plan.study.methods[method]
            build = chosen.method.load()
            with threadpool_limits(1, "blas"):
                learner = build(self.plan.cohort_of(method), chosen.options)
            self._learners[method] = self._open.enter_context(closing(learner))
            learner.check_trainable()

    def run(self, tasks: Sequence[Task]) -> Generator[Finished, None, None]:
        """In the order that they finish."""
        self.prepare(task.method for task in tasks)
        waiting = deque(tasks)
        with one_thread():
            yield from self._quick_ones(waiting)
            count = self._workers(len(waiting))
            for learner in self._learners.values():
                learner.concurrent_fits = count
            if count > 1:
                if len(waiting) == len(tasks):  # Or else a fit has imported what the others need.
                    import_module("scipy.optimize")
                room = WORKERS_BYTES * max(count, MOST_WORKERS) // MOST_WORKERS
                yield from map_forked(self._fit, waiting, count, room)
            else:
                yield from map(self._fit, waiting)

    def close(self) -> None:
        self._open.close()

    def _fit(self, task: Task) -> Finished:
        return Finished(task, self.plan.run(task, self._learners[task.method]))

    def _quick_ones(self, waiting: deque[Task]) -> Iterator[Finished]:
        """By default, a small study's heads are fitted here for as long as forks would not pay."""
        study = self.plan.study
        if study.cohort.settings.jobs or len(study.cohort) > _SMALL_STUDY:
            return
        first = time.perf_counter()
        while waiting and not study.methods[waiting[0].method].method.has_network:
            start = time.perf_counter()
            yield self._fit(waiting.popleft())
            end = time.perf_counter()
            if min(end - first, (end - start) * len(waiting)) > _WORTH_FORKING_SECONDS:
                return

    def _workers(self, fits: int) -> int:
        if fits < 2 or not can_fork() or self._needs_this_process():
            return 1
        if jobs := self.plan.study.cohort.settings.jobs:
            return min(jobs, fits)
        return min(default_workers(fits, usable_cores()), MOST_WORKERS)

    def _needs_this_process(self) -> bool:
        if not any(self.plan.study.methods[n].method.has_network for n in self._learners):
            return False
        import torch

        from wsitools.vision.devices import choose_device

        # A fork cannot use a GPU. On a machine with one, torch also refuses to train in the fork
        # of a process that has trained, and only the command line knows that it has not.
        on_gpu = choose_device(self.plan.study.cohort.settings.device).type == "cuda"
        return on_gpu or (not workers.may_fork and torch.cuda.device_count() > 0)


def default_workers(fits: int, cores: int) -> int:
    """A few more than cores, where they would idle beside the last of a few fits."""
    rounds = max(1, fits // cores)
    return math.ceil(fits / rounds) if rounds <= 2 else cores
