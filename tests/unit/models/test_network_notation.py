import pytest

from keras_stn import build_network
from keras_stn.models.network_notation import DEFAULT_LOCALIZER, resolve_view_size


@pytest.mark.parametrize(
    ("notation", "expected_types"),
    [
        ("", ["Identity"]),
        ("block3-4/2 GAP", ["Conv2D", "FusedBatchNorm", "ReLU", "GlobalAveragePooling2D"]),
        ("dual|P | FC(8) drop(.5)", ["DualView", "MaxPooling2D", "Flatten", "Dense", "Dropout"]),
    ],
)
def test_build_network_creates_the_layers_of_each_token(notation, expected_types):
    assert [type(layer).__name__ for layer in build_network(notation).layers] == expected_types


@pytest.mark.parametrize(("token", "stride"), [("block5-7", 1), ("block5-7/3", 3)])
def test_block_token_sets_the_kernel_size_the_filters_and_the_stride(token, stride):
    layer = build_network(token).layers[0]
    assert (layer.kernel_size, layer.filters, layer.strides) == ((5, 5), 7, (stride, stride))


@pytest.mark.parametrize(
    ("window_size", "notation", "expected"),
    [
        ((None, 40), "P", (24, 24)),
        ((48, 36), DEFAULT_LOCALIZER, (24, 18)),
        ((48, 36), f"dual {DEFAULT_LOCALIZER}", (24, 18)),
        ((20, 16), DEFAULT_LOCALIZER, None),
        ((48, 36), "P", None),
    ],
)
def test_resolve_view_size_limits_only_default_networks_and_unknown_windows(
    window_size, notation, expected
):
    assert resolve_view_size(window_size, notation, build_network(notation), 24) == expected
