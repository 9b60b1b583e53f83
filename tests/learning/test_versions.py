"""Whether two versions of a model differ by more than chance."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import chi2_contingency

from airlock.learning.versions import chi_squared_p


@settings(deadline=None)
@given(st.lists(st.tuples(st.integers(0, 500), st.integers(1, 500)), max_size=80), st.integers(1, 500))
def test_the_p_value_is_scipys(rows, first):
    table = [(first, 3), *rows]

    assert chi_squared_p(table) == pytest.approx(chi2_contingency(table).pvalue, abs=1e-9)
