from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue

from whyserve.core.cached import cached_property


class Pausing:
    def __init__(self):
        self.began, self.resumed = SimpleQueue(), SimpleQueue()

    @cached_property
    def value(self):
        self.began.put(None)
        return self.resumed.get(timeout=30)


def test_work_that_is_paused_in_one_blocks_no_other():
    paused, other = Pausing(), Pausing()
    with ThreadPoolExecutor(1) as thread:
        waiting = thread.submit(lambda: paused.value)
        paused.began.get()
        other.resumed.put(1)
        paused.resumed.put(other.value + 1)
        assert (waiting.result(), paused.value, other.value) == (2, 2, 1)
