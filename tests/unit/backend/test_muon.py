import keras
import numpy as np
import pytest
from numpy.testing import assert_allclose

from keras_stn.backend.portable.muon import ConvolutionMuon as PortableMuon
from keras_stn.backend.tensorflow.muon import ConvolutionMuon as TensorFlowMuon

SHAPES = (3, 3, 2, 4), (1, 1, 3, 8), (5,)  # a tall kernel, a wide kernel and a bias
MATRIX_SHAPES = (18, 4), (3, 8), (5,)


def run_optimizer(optimizer, shapes):
    """Returns the flattened weights after three steps on fixed random gradients."""
    rng = np.random.default_rng(0)
    weights = [keras.Variable(rng.normal(size=shape), dtype="float32") for shape in shapes]
    for _ in range(3):
        gradients = [keras.ops.convert_to_tensor(rng.normal(size=s), "float32") for s in shapes]
        optimizer.apply(gradients, weights)
    return np.concatenate([np.ravel(weight) for weight in weights])


@pytest.mark.parametrize("optimizer_class", [PortableMuon, TensorFlowMuon], ids=["portable", "tf"])
def test_muon_updates_a_kernel_as_keras_updates_its_matrix(optimizer_class):
    expected = run_optimizer(keras.optimizers.Muon(0.1), MATRIX_SHAPES)
    assert_allclose(run_optimizer(optimizer_class(0.1), SHAPES), expected, atol=1e-4)


def test_tensorflow_muon_matches_portable_muon():
    shapes = (*SHAPES, (4, 3))
    expected = run_optimizer(PortableMuon(0.1), shapes)
    assert_allclose(run_optimizer(TensorFlowMuon(0.1), shapes), expected, atol=1e-5)


@pytest.mark.parametrize("optimizer_class", [PortableMuon, TensorFlowMuon], ids=["portable", "tf"])
def test_muon_keeps_the_slot_order_of_stored_checkpoints(optimizer_class):
    optimizer = optimizer_class(0.1)
    optimizer.build([keras.Variable(np.zeros(shape)) for shape in [(4, 3), (1, 1, 3, 8), (5,)]])
    shapes = [variable.shape for variable in optimizer.variables]
    assert shapes == [(), (), (4, 3), (4, 3), (1, 1, 3, 8), (5,), (5,)]
