import pytest

from keras_stn.data.custom.class_mapping import map_labels_to_classes


@pytest.mark.parametrize(
    ("class_names", "source_class_names", "expected_indices"),
    [
        pytest.param(None, None, {10: 1, 9: 0}, id="natural_order"),
        pytest.param(["stop", "Stop"], None, {"stop": 0, "Stop": 1}, id="exact_name_first"),
        pytest.param(["go", "Stop"], None, {"STOP": 1}, id="letter_case"),
        pytest.param(["7", "0"], None, {"007": 0, "00": 1}, id="leading_zeros"),
        pytest.param(["go", "stop"], None, {1: 1, "0": 0}, id="index"),
        pytest.param(["go", "stop"], ["stop", "go"], {0: 1, 1: 0}, id="index_of_source"),
    ],
)
def test_labels_map_to_class_indices(class_names, source_class_names, expected_indices):
    mapping = map_labels_to_classes(set(expected_indices), class_names, source_class_names)
    assert mapping.class_indices == expected_indices


@pytest.mark.parametrize(
    ("label", "class_names", "message"),
    [
        (2, ["go", "stop"], 'has the class "2", expected some of go, stop$'),
        (1, ["20", "30"], 'has the class "1"'),
        ("z", list("abcdefghijklm"), "k, l, …$"),
    ],
)
def test_unknown_label_is_rejected(label, class_names, message):
    with pytest.raises(ValueError, match=message):
        map_labels_to_classes({label}, class_names, None)
