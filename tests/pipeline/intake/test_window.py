"""A job's window, against a simulated pipeline: a delay, and then one queue that is served at a fixed rate."""

import heapq
import random
from collections import Counter, deque

import pytest

from airlock.pipeline.intake.jobs.window import Window

TICK, SECONDS = 0.02, 60


def simulate(rate, delay, starts, jitter=0, slows_to=None):
    """Each job's rate, and the longest wait in the queue, both over the last third. `jitter` is a mean extra delay.

    `slows_to` is the queue's rate from eight seconds before that third.
    """
    windows, ahead, served = [Window(lambda: windows) for _ in starts], Counter(), Counter()
    travelling, queue, tokens, longest, luck = [], deque(), 0, 0, random.Random(0)
    for now in (n * TICK for n in range(int(SECONDS / TICK))):
        running = [job for job, start in enumerate(starts) if start <= now]
        for job in running:
            windows[job].note_queueing(ahead[job], now)
            if count := windows[job].room(ahead[job], 2_000):
                windows[job].note_sent(count, now)
                heapq.heappush(travelling, (now + delay + jitter * luck.expovariate(1), job, count))
                ahead[job] += count
        while travelling and travelling[0][0] <= now:
            _, job, count = heapq.heappop(travelling)
            queue += [job] * count
        if slows_to and now >= SECONDS * 2 / 3 - 8:
            rate = slows_to
        tokens, is_measured = tokens % 1 + rate * TICK, now >= SECONDS * 2 / 3
        done = Counter(queue.popleft() for _ in range(min(int(tokens), len(queue))))
        ahead -= done
        if is_measured:
            served, longest = served + done, max(longest, len(queue) / rate)
    return [served[job] / (SECONDS / 3) for job in range(len(starts))], longest


@pytest.mark.parametrize(("rate", "delay"), [(4_000, 0.05), (3_000, 0.6), (50, 0.1), (10, 0.02)])
def test_one_job_keeps_the_pipeline_busy_with_a_short_queue(rate, delay):
    (achieved,), longest = simulate(rate, delay, [0])

    assert (achieved > 0.9 * rate, longest < 0.8) == (True, True), (achieved, longest)


@pytest.mark.parametrize("rate", [3_000, 100])
def test_a_job_that_starts_later_gets_its_share(rate):
    (first, second), longest = simulate(rate, 0.1, [0, 10])

    assert (0.85 < first / second < 1.15, first + second > 0.9 * rate, longest < 0.9) == (True,) * 3, (first, second)


@pytest.mark.parametrize("jitter", [0.5, 1])
def test_trips_that_are_slow_for_other_reasons_than_a_queue_do_not_close_the_window(jitter):
    (achieved,), longest = simulate(500, 0.1, [0], jitter)

    assert (achieved > 50, longest < 0.8) == (True, True), (achieved, longest)


def test_a_queue_that_has_slowed_is_not_filled_again_at_its_earlier_rate():
    (achieved,), longest = simulate(1_000, 0.1, [0], slows_to=100)

    assert (achieved > 90, longest < 1) == (True, True), (achieved, longest)
