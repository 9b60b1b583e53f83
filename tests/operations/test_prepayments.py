import pytest

from airlock.domain.errors import AirlockError
from airlock.operations.prepayments import Cost, Prepayment, prepay, refund
from tests.support.pipeline import outcomes
from tests.support.shop import event


def test_a_prepayment_shares_the_days_budget_with_flows_and_each_request_counts_once(pipeline, llm):
    pipeline.apply_models({"small": llm.model()}, per_day=1)
    call, other = "a" * 32, "b" * 32

    for _ in range(2):
        pipeline.ask(prepay, "acme", Prepayment(call, 999_999_999))
    with pytest.raises(AirlockError, match=r"of its budget of \$1 today"):
        pipeline.ask(prepay, "acme", Prepayment(other, 2, nano_usd_per_day=10**12))
    assert (outcomes(pipeline.decide(event())), llm.requests) == (["TENANT_BUDGET"], [])

    for cost in (700, 0):
        pipeline.ask(refund, "acme", Cost(call, cost))
    assert pipeline.stored("SELECT nano_usd FROM spending") == [(700,)]
