"""What `make fuzz` has found."""

import os
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest
from mutations import rewritten
from support import assert_same_counts, saved, textbook

import tallybayes as tb


@pytest.mark.parametrize("data", [b"a\xe2\x82 b", b"a\xf0\x9f\x91", b"\xed\xa0\x80a", b"\xf4\x90\x80\x80a"])
def test_broken_utf8_in_arrow_is_counted_and_explained_as_python_decodes_it(data):
    column, labels = pa.array([data, b"c"]).view(pa.string()), ["x", "y"]
    model = textbook().fit(column, labels)
    assert_same_counts(model, textbook().fit([data.decode("utf-8", "replace"), "c"], labels))
    assert not model.explain(column)[0].ignored


def test_a_histogram_copes_with_a_count_that_swallows_the_others():
    # Adding a cell's rows to 2**64 changes nothing, and a loop that waited for a change would fill memory.
    script = """
import resource, numpy as np, tallybayes as tb
X, y = np.arange(100.0)[:, None], np.arange(100) // 50
model = tb.NaiveBayes(tb.Histogram(), tune=False)
resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
print(*model.fit(X, y, np.where(X[:, 0] == 20, 2.0**64, 1)).predict_proba([[20]])[0])
"""
    environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    output = subprocess.check_output([sys.executable, "-c", script], env=environment)
    np.testing.assert_allclose(np.array(output.split(), float), [1, 0], atol=1e-9)


def test_pruning_a_file_whose_phrases_outnumber_their_words_is_refused(tmp_path):
    def inflate(header, arrays):
        arrays["0.1.counts"][:] = 9

    model = textbook(tb.Text(ngrams=2)).fit(["a b", "c d"], ["x", "y"])
    (path := tmp_path / "model.tally").write_bytes(rewritten(saved(model), inflate))
    with pytest.raises(tb.InputError, match="damaged"):
        tb.load(path).prune(2)


def test_a_gaussian_file_whose_weights_overflow_is_refused(tmp_path):
    def inflate(header, arrays):
        arrays["0.weight"] = np.array([2, 1e308])

    X, y = np.array([[10.0], [12], [14], [16]]), [0, 0, 1, 1]
    (path := tmp_path / "model.tally").write_bytes(rewritten(saved(textbook().fit(X, y)), inflate))
    with np.errstate(all="ignore"), pytest.raises(tb.InputError):
        tb.load(path).predict(X)
