import pytest

from keras_stn import export_tflite
from keras_stn.export import ExportError
from keras_stn.inference.tflite_model import TFLiteModel

from support.export_cases import (
    SEARCH_IMAGES,
    SEARCH_MODEL_BUILDERS,
    assert_matches_search,
    build_search_model,
)


@pytest.mark.parametrize(
    ("name", "check_images"),
    [
        # Verifying on the images of the assertion saves Keras a trace for another batch size.
        pytest.param("gradient", SEARCH_IMAGES, id="gradient"),
        pytest.param("proposer_and_probe", SEARCH_IMAGES, id="proposer_and_probe"),
        pytest.param("spline", None, id="spline", marks=pytest.mark.slow),
        pytest.param("support", None, id="support", marks=pytest.mark.slow),
    ],
)
def test_exported_search_matches_keras(name, check_images, tmp_path):
    model = SEARCH_MODEL_BUILDERS[name]()
    path = export_tflite(model, tmp_path / "model.tflite", check_images=check_images)
    assert_matches_search(TFLiteModel(path)(SEARCH_IMAGES), model)


def test_unsupported_gradient_op_raises_export_error(tmp_path):
    model = build_search_model("conv3-2 P", starts=2, steps=1)
    with pytest.raises(ExportError, match=r'lacks: MaxPoolGrad\..*refine="probe"'):
        export_tflite(model, tmp_path / "model.tflite")
    assert not list(tmp_path.iterdir())
