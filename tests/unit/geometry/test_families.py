import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from keras_stn.geometry import FAMILIES, MatrixFamily, Perspective, Rotation, TransformFamily

from support import numpy_reference

MATRIX_FAMILIES = [name for name in FAMILIES if name != "thin_plate_spline"]
ROTATING_FAMILIES = [name for name in FAMILIES if not name.startswith("translation")]
POINTS = np.random.default_rng(0).uniform(-1, 1, (1, 6, 2)).astype("float32")
SEEDS = st.integers(0, 1000)
ASPECTS = st.sampled_from([0.4, 1.0, 2.5])


def sample_params(family, seed, row_count=3):
    return np.random.default_rng(seed).uniform(-0.25, 0.25, (row_count, family.num_params))


@pytest.mark.parametrize("name", MATRIX_FAMILIES)
@given(seed=SEEDS, aspect=ASPECTS)
def test_compose_applies_inner_then_outer(name, seed, aspect):
    family = FAMILIES[name]()
    outer, inner = sample_params(family, seed), sample_params(family, seed + 1)
    expected = family.map_points(outer, family.map_points(inner, POINTS, aspect), aspect)
    composed = family.compose(outer, inner, aspect)
    assert_allclose(family.map_points(composed, POINTS, aspect), expected, atol=2e-5)


@pytest.mark.parametrize("name", MATRIX_FAMILIES)
@given(seed=SEEDS, aspect=ASPECTS)
def test_compose_with_inverse_is_identity(name, seed, aspect):
    family = FAMILIES[name]()
    params = sample_params(family, seed)
    assert_allclose(family.compose(params, family.invert(params, aspect), aspect), 0, atol=2e-5)


@pytest.mark.parametrize(
    ("name", "params", "expected"),
    [
        ("translation", [0.5, -0.25], [1.5, 0.25]),
        ("rotation", [np.pi / 2], [0.5, -1]),
        ("translation_scale", [0.5, 0, np.log(2), np.log(4)], [2.5, 2]),
        ("similarity", [1, 0, np.pi / 2, np.log(2)], [2, -2]),
        ("affine", [1, 2, 3, 4, 5, 6], [6, 13]),
    ],
)
def test_map_points_follows_documented_parameter_layout(name, params, expected):
    assert_allclose(FAMILIES[name]().map_points([params], [[[1, 0.5]]])[0, 0], expected, atol=1e-6)


@given(seed=SEEDS)
def test_perspective_matrix_matches_direct_linear_transform(seed):
    params = sample_params(Perspective(), seed, row_count=1)
    matrix = Perspective().to_matrix(params)[0].numpy()
    square = numpy_reference.SQUARE
    expected = numpy_reference.fit_homography(square, square + params.reshape(4, 2))
    assert_allclose(matrix / matrix[2, 2], expected, atol=1e-5)


@pytest.mark.parametrize("name", FAMILIES)
def test_distance_is_zero_only_at_identity(name):
    family = FAMILIES[name]()
    assert_allclose(family.distance(np.zeros((1, family.num_params))), 0, atol=1e-10)
    assert (family.distance(0.1 * np.eye(family.num_params)).numpy() > 1e-4).all()


@pytest.mark.parametrize("name", ROTATING_FAMILIES)
def test_from_angle_matches_rotation(name):
    family, angles = FAMILIES[name](), np.float32([[0.4], [-2.0]])
    actual = family.map_points(family.from_angle(angles, 1.5), POINTS, 1.5)
    assert_allclose(actual, Rotation().map_points(angles, POINTS, 1.5), atol=2e-5)


@pytest.mark.parametrize("name", FAMILIES)
def test_family_reports_optional_methods(name):
    family = FAMILIES[name]()
    assert (family.composes, family.rotates) == (name in MATRIX_FAMILIES, name in ROTATING_FAMILIES)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: TransformFamily().map_points(None, None), "does not define map_points"),
        (lambda: TransformFamily().invert(None), "have no inverse"),
        (lambda: TransformFamily().from_angle(None), "do not rotate"),
        (lambda: MatrixFamily().to_matrix(None), "MatrixFamily does not define to_matrix"),
        (lambda: MatrixFamily().from_matrix(None), "MatrixFamily does not define from_matrix"),
    ],
)
def test_base_class_names_missing_method(call, message):
    with pytest.raises(NotImplementedError, match=message):
        call()
