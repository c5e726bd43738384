"""Multinomial's default prior on short rows over a large vocabulary, where the columns' totals are noisy."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics import adjusted_rand_score

import dpfast

ZIPF = 1 / np.arange(1, 2001) / np.sum(1 / np.arange(1, 2001))


@pytest.mark.parametrize("n_topics", [1, 5])
def test_topics_are_found(n_topics):
    rng, topics = np.random.default_rng(1), np.arange(1200) % n_topics
    words = np.array([(ZIPF + rng.permutation(ZIPF)) / 2 for _ in range(n_topics)])
    counts = sparse.csr_array(rng.multinomial(12, words[topics]))
    labels = dpfast.sample(counts, draws=50, warmup=50, chains=2, rng=0).clustering().labels
    assert np.sum(np.bincount(labels) > 30) == n_topics
    assert n_topics == 1 or adjusted_rand_score(topics, labels) > 0.7
