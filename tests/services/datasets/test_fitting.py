import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.preprocessing import StandardScaler

from services.datasets.fitting import fit_scaling
from services.datasets.splits import split
from services.preprocessing.scaling import Scale
from services.readers import samples
from tests.helpers import seeds


def scaled(array, rows, axis):
    return Scale(fit_scaling(array, rows, axis), array.ndim - 1)(torch.from_numpy(array)).numpy()


def test_scaling_matches_scikit_learn_on_the_training_rows_alone(monkeypatch):
    monkeypatch.setattr(samples, "BLOCK_VALUES", 64)
    table = np.random.default_rng(0).normal(size=(200, 4)) * [1, 0, 100, 1e-9] + [0, 0.1, 1.7e9, 0]
    rows = np.arange(150)

    expected = StandardScaler().fit(table[rows]).transform(table)

    np.testing.assert_allclose(scaled(table, rows, axis=0), expected, atol=1e-5)


@pytest.mark.parametrize(("axis", "others"), [(0, (0, 2, 3)), (2, (0, 1, 2)), (None, (0, 1, 2, 3))])
def test_images_are_scaled_by_channel(axis, others):
    images = np.random.default_rng(0).integers(0, 256, (10, 3, 4, 5), dtype=np.uint8)

    expected = (images - images.mean(others, keepdims=True)) / images.std(others, keepdims=True)

    np.testing.assert_allclose(scaled(images, np.arange(10), axis), expected, atol=1e-5)


@given(counts=st.lists(st.integers(1, 60), min_size=2, max_size=6), share=st.floats(0.05, 0.3), seed=seeds)
def test_a_split_of_sorted_labels_is_stratified(counts, share, seed):
    labels = np.repeat(np.arange(len(counts)), counts)
    held_out = min(round(share * len(labels)), len(labels) - len(counts))

    train, validation = split(len(labels), held_out, labels, seed)

    assert sorted([*train, *validation]) == list(range(len(labels)))
    assert len(validation) == held_out
    assert set(labels[train]) == set(labels)
    assert np.abs(np.bincount(labels[validation], minlength=len(counts)) - share * np.array(counts)).max() <= 2.5
