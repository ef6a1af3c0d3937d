"""Decide which call runs in which worker, and which must give way."""

from __future__ import annotations

import asyncio
import math
import time
from collections import Counter

from whyserve.workers.calls import TURN_SECONDS, Call, Flow, Shares
from whyserve.workers.process import WorkerProcess

# A call into a model can't be paused, and may be slow. So for this long after a quick call has
# met long work, one worker is kept free for the next.
_RESERVE_SECONDS = 2
# A worker that reaches no checkpoint for this long is no longer waited for.
_BLOCKED_SECONDS = 10


class Dispatcher:
    def __init__(self) -> None:
        self.workers: list[WorkerProcess] = []
        self.queue: list[Call] = []  # not started, and free to start in any worker
        self._shares = Shares()
        self._long_calls = 0
        self._reserve_until = -math.inf
        self._timer: asyncio.TimerHandle | None = None

    def has_room(self, flow: Flow, max_waiting: float) -> bool:
        """A full queue still takes calls of a flow that holds less than its share of it."""
        if len(self.queue) < max_waiting:
            return True
        queued = Counter(call.flow for call in self.queue)
        if not queued[flow] and not all(worker.running for worker in self.workers):
            return True
        return queued[flow] < max_waiting // len(queued.keys() | {flow})

    async def outcome(self, call: Call, worker: WorkerProcess | None = None) -> object:
        if call.quick and self._long_calls:
            self._reserve_until = time.monotonic() + _RESERVE_SECONDS
        is_long = not call.quick
        self._long_calls += is_long
        self._shares.join(call)
        call.ticket.count(calls=1)
        (worker.held if worker else self.queue).append(call)
        try:
            self.dispatch()
            return await call.reply
        finally:
            self._long_calls -= is_long
            self._shares.leave(call)
            call.ticket.count(calls=-1)
            if call.reply.cancelled():
                self.dispatch()

    def charge(self, worker: WorkerProcess, call: Call) -> None:
        now = time.monotonic()
        self._shares.charge(call, now - worker.charged_until)
        worker.charged_until = now

    def dispatch(self) -> None:
        if len(self.queue) < 2 and not any(w.running or w.held for w in self.workers):
            if self.queue and self.workers and not self.queue[0].abandoned:  # nothing to weigh
                self._run(self.queue[0], self.workers[0], None)
            if not self.queue:
                return
        self.queue = [call for call in self.queue if not call.abandoned]
        waiting: dict[Call, WorkerProcess | None] = dict.fromkeys(self.queue)
        usable = [worker for worker in self.workers if self._tend(worker)]
        for worker in usable:
            waiting |= {call: worker for call in worker.held if not call.abandoned}
        reserved = len(usable) > 1 and time.monotonic() < self._reserve_until
        long = [worker for worker in usable if worker.running and not worker.running.quick]
        room = len(usable) - reserved - len(long)  # for more long calls
        passed_over = []
        for call in sorted(waiting, key=self._shares.rank) if len(waiting) > 1 else waiting:
            home = waiting[call]
            idle = [worker for worker in usable if not worker.running]
            if (call.quick or room > 0) and (places := _places(call, home, idle)):
                # Of equals the first, whose caches are warm.
                self._run(call, min(places, key=lambda worker: len(worker.held)), home)
                room -= not call.quick
            else:
                passed_over.append(call)
        if long:
            self._make_way({call: waiting[call] for call in passed_over}, long, usable, room)
        unsettled = any(w.held or (w.running and w.running.abandoned) for w in self.workers)
        if (passed_over or unsettled) and not self._timer:
            self._timer = asyncio.get_running_loop().call_later(TURN_SECONDS, self._on_timer)

    def _run(self, call: Call, worker: WorkerProcess, home: WorkerProcess | None) -> None:
        if not home:
            self.queue.remove(call)
        try:
            worker.run(call)
        except Exception as error:  # such as arguments that can't be pickled
            call.reply.set_exception(error)

    def _tend(self, worker: WorkerProcess) -> bool:
        """End what nobody waits for, and say whether calls can count on this worker."""
        if worker.held:
            worker.held = [call for call in worker.held if call.started or not call.abandoned]
            if ended := [call for call in worker.held if call.abandoned]:
                # It holds its memory until it has had the worker to unwind in.
                if not worker.running:
                    worker.run(ended[0])
                elif not worker.running.quick:
                    worker.ask_to_pause()
        if not (call := worker.running):
            return True
        if time.monotonic() - worker.charged_until >= TURN_SECONDS:
            self.charge(worker, call)
        if call.abandoned:
            worker.stop()
        if worker.deaf_for() < _BLOCKED_SECONDS or len(self.workers) == 1:
            return True
        worker.displace()
        return False

    def _make_way(
        self,
        waiting: dict[Call, WorkerProcess | None],
        long: list[WorkerProcess],
        usable: list[WorkerProcess],
        room: int,
    ) -> None:
        """Pause long calls for those that go before them. The first to pause makes the room."""
        ranks = {
            worker: self._shares.rank(worker.running)
            for worker in long
            if worker.running and not worker.running.abandoned
        }
        if room < 0:
            for worker in ranks:
                worker.ask_to_pause()
            return
        idle = [worker for worker in usable if not worker.running]
        for call, home in waiting.items():
            rank = self._shares.rank(call)
            if not (behind := [worker for worker in ranks if ranks[worker] > rank]):
                return
            # With a worker to run in, it lacks only the room that any of them would leave.
            for worker in behind if _places(call, home, idle) else _places(call, home, behind):
                worker.ask_to_pause()
                del ranks[worker]

    def _on_timer(self) -> None:
        self._timer = None
        self.dispatch()


def _places(
    call: Call, home: WorkerProcess | None, workers: list[WorkerProcess]
) -> list[WorkerProcess]:
    """Those of the workers in which the call may run, once they are free."""
    if home:
        return [home] if home in workers else []
    return [w for w in workers if call.fits_beside(filter(None, [*w.held, w.running]))]
