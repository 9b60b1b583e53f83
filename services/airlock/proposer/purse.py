"""One flow's budget of tokens, money and seconds."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from airlock.contract.judgment import Leash
from airlock.contract.prices import NANO, nano
from airlock.flow.deliberation import Deliberation, Outcome, Sample
from airlock.flow.status import Reason, Refusal


class Interrupted(Exception):
    """The flow cannot go on now. What it has been told so far is kept."""

    def __init__(self, refusal: Refusal, seconds: float = 0) -> None:
        self.refusal = refusal
        self.seconds = seconds


def exhausted(why: str) -> Interrupted:
    return Interrupted(Refusal(Reason.BUDGET_EXHAUSTED, f"The flow's budget is spent: {why}."))


class Purse:
    """What is spent is read off the flow's samples, so it survives holds and crashes with them."""

    def __init__(self, leash: Leash, deliberation: Callable[[], Deliberation]) -> None:
        self._leash = leash
        self._deliberation = deliberation
        self._out: list[Sample] = []
        self._settled = asyncio.Condition()

    @asynccontextmanager
    async def reserving(self, most: Sample) -> AsyncIterator[None]:
        """A call that is blocked only by its round's other calls waits for them to settle."""
        async with self._settled:
            while why := self._overrun([*self._out, most]):
                if not self._out:
                    raise exhausted(why)
                await self._settled.wait()
            self._out.append(most)
        try:
            yield
        finally:
            self._out.remove(most)
            async with self._settled:
                self._settled.notify_all()

    def seconds_left(self, call: Sample) -> float | None:
        allowed = self._leash.budget.seconds
        return None if allowed is None else allowed - self._deliberation().seconds(but=call)

    def _overrun(self, wanted: list[Sample]) -> str | None:
        budget, spent = self._leash.budget, self._deliberation().samples
        tokens, money = sum(each.tokens for each in spent), sum(each.nano_usd for each in spent)
        if budget.tokens is not None and tokens + sum(each.tokens for each in wanted) > budget.tokens:
            return f"{tokens:,} of {budget.tokens:,} tokens are used, and a call could take {wanted[-1].tokens:,}"
        if budget.usd is not None and money + sum(each.nano_usd for each in wanted) > nano(budget.usd):
            return (
                f"${money / NANO:g} of ${budget.usd:g} is used, and a call could take ${wanted[-1].nano_usd / NANO:g}"
            )
        if (left := self.seconds_left(wanted[-1])) is not None and left <= 0:
            return f"its {budget.seconds:g} s are over"
        # An outage spends no attempts, but calls that are paid for and never answered need a counter too.
        lost = sum(each.outcome is Outcome.LOST for each in spent)
        if lost + len(wanted) > budget.attempts * self._leash.samples + self._leash.samples:
            return f"{lost} calls were charged and never answered"
        return None
