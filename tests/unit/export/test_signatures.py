from keras_stn import DocumentAligner
from keras_stn.export.signatures import SignatureSet


def test_batch_size_replaces_only_dynamic_batch_axes():
    signatures = SignatureSet(DocumentAligner((48, 64, 3), stages=["page"]), batch_size=4)
    batch_sizes = {
        name: {shape[0] for shape, _ in endpoint.inputs.values()}
        for name, endpoint in signatures.extra_endpoints.items()
    }
    assert batch_sizes == {"corners": {4}, "live": {1}, "upright": {4}}
