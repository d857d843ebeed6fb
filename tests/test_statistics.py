import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from burnish.scoring.statistics import pass_rate


@given(st.integers(0, 2000), st.integers(0, 2000))
def test_the_interval_is_scipys(passed, failed):
    interval = pass_rate([True] * passed + [False] * failed + [None]).interval
    if passed + failed:
        assert interval == pytest.approx(binomtest(passed, passed + failed).proportion_ci(method="wilson"), abs=6e-5)
    else:
        assert interval is None
