import pytest
from numpy.testing import assert_array_equal

from keras_stn import ClassSTN, build_network

from support.deformable_models import IMAGES


def test_initial_proposals_are_the_identity():
    assert_array_equal(ClassSTN(build_network("conv3-2"), 5)(IMAGES), 0)


def test_class_stn_requires_a_layer_as_trunk():
    with pytest.raises(TypeError, match="trunk is 'GAP', expected a Keras layer"):
        ClassSTN("GAP", 5)
