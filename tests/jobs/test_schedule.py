from hypothesis import given
from hypothesis import strategies as st

from whyserve.jobs.schedule import MAX_LOSSES, Schedule


@given(st.integers(1, 12), st.lists(st.sampled_from(["lose", "repeat", "die", "run"]), max_size=7))
def test_every_chunk_is_done_whatever_happens_to_messages(chunks, mishaps):
    schedule, now, done = Schedule(chunks=chunks), 0.0, []
    while not schedule.is_over:
        now += 4
        messages = schedule.chunks_to_send(3, now, lease_seconds=10)
        assert len(schedule.leases) <= 3
        for chunk in messages:
            mishap = mishaps.pop() if mishaps else "run"
            if mishap == "lose":
                continue
            assert schedule.claim(chunk, "first", now + 10)
            if mishap == "repeat":
                assert not schedule.claim(chunk, "second", now + 10)
            if mishap != "die":
                schedule.complete(chunk)
                done.append(chunk)
    assert (schedule.error, sorted(done)) == (None, list(range(chunks)))


def test_a_chunk_that_kills_every_worker_is_not_sent_for_ever():
    schedule, tries = Schedule(chunks=1), 0
    while schedule.chunks_to_send(1, now := 20.0 * tries, lease_seconds=10):
        schedule.claim(0, f"worker {tries}", now + 10)
        tries += 1
    assert (tries, schedule.error["code"]) == (MAX_LOSSES, "worker_lost")
