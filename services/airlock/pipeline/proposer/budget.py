"""One flow's budget of tokens, money and seconds."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from airlock.contract.agent_keys.judgment import ModelLimits
from airlock.contract.prices import NANO, nano
from airlock.domain.deliberation import CallOutcome, Deliberation, Sample
from airlock.domain.status import Reason, Refusal


class Interrupted(Exception):
    """The flow cannot go on now. The answers that it already has are kept."""

    def __init__(self, refusal: Refusal, seconds: float = 0) -> None:
        self.refusal = refusal
        self.seconds = seconds


def exhausted(why: str) -> Interrupted:
    return Interrupted(Refusal(Reason.BUDGET_EXHAUSTED, f"The flow's budget is spent: {why}."))


class FlowBudget:
    """Spending is summed from the flow's samples, so a hold or a crash does not reset it."""

    def __init__(self, limits: ModelLimits, deliberation: Callable[[], Deliberation]) -> None:
        self._limits = limits
        self._deliberation = deliberation
        self._in_flight: list[Sample] = []
        self._settled = asyncio.Condition()

    @asynccontextmanager
    async def reserving(self, *worst_cases: Sample) -> AsyncIterator[int]:
        """Reserve the first of a call's worst cases that the budget can bear, and give its position.

        If only the round's other calls are in the way, wait for them to finish.
        """
        async with self._settled:
            while True:
                worst_case = next((each for each in worst_cases if not self._overrun([each])), worst_cases[-1])
                if not (why := self._overrun([*self._in_flight, worst_case])):
                    break
                if not self._in_flight:
                    raise exhausted(why)
                await self._settled.wait()
            self._in_flight.append(worst_case)
        try:
            yield worst_cases.index(worst_case)
        finally:
            self._in_flight.remove(worst_case)
            async with self._settled:
                self._settled.notify_all()

    def seconds_left(self, call: Sample) -> float | None:
        allowed = self._limits.budget.seconds
        return None if allowed is None else allowed - self._deliberation().seconds(but=call)

    def _overrun(self, wanted: list[Sample]) -> str | None:
        budget, spent = self._limits.budget, self._deliberation().samples
        tokens, money = sum(each.tokens for each in spent), sum(each.nano_usd for each in spent)
        if budget.tokens is not None and tokens + sum(each.tokens for each in wanted) > budget.tokens:
            return f"{tokens:,} of {budget.tokens:,} tokens are used, and a call could take {wanted[-1].tokens:,}"
        if budget.usd is not None and money + sum(each.nano_usd for each in wanted) > nano(budget.usd):
            used, call = money / NANO, wanted[-1].nano_usd / NANO
            return f"${used:g} of ${budget.usd:g} is used, and a call could take ${call:g}"
        if (left := self.seconds_left(wanted[-1])) is not None and left <= 0:
            return f"its {budget.seconds:g} s are over"
        # An outage spends no attempts, so calls that are charged and never answered need a limit of their own.
        lost = sum(each.outcome is CallOutcome.LOST for each in spent)
        if lost + len(wanted) > budget.attempts * self._limits.samples + self._limits.samples:
            return f"{lost} calls were charged and never answered"
        return None
