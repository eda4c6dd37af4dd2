"""Finding distinct hashes, against NumPy."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from tallybayes.data.hashes import Distinct

# The small ones differ only in the bits that carry the places.
HASHES = st.integers(0, 9) | st.integers(0, 2**64 - 1) | st.integers(2**64 - 4, 2**64 - 1)


@settings(max_examples=200, derandomize=True)
@given(st.lists(HASHES, max_size=40))
def test_distinct_hashes_are_those_of_numpy(listed):
    hashes = np.array(listed, np.uint64)
    expected = np.unique(hashes, return_index=True, return_inverse=True)
    for ours, theirs in zip(Distinct.of(hashes), expected, strict=True):
        assert_array_equal(ours, theirs)
