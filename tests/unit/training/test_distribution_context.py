import pytest
import tensorflow as tf
from numpy.testing import assert_array_equal

from keras_stn.training.distribution import DistributionContext


@pytest.mark.parametrize(
    ("strategy", "message"),
    [
        ("tpu", "strategy is 'tpu', expected mirrored or multi_worker"),
        ("multi_worker", "TF_CONFIG is not set"),
    ],
)
def test_context_rejects_an_unusable_strategy(strategy, message, monkeypatch):
    monkeypatch.delenv("TF_CONFIG", raising=False)
    with pytest.raises(ValueError, match=message):
        DistributionContext(strategy)


def test_synchronize_errors_raises_if_another_worker_failed(monkeypatch):
    context = DistributionContext()
    monkeypatch.setattr(context, "_sum_over_workers", lambda values: values + 1)
    with pytest.raises(ValueError, match="another worker has failed"), context.synchronize_errors():
        pass


@pytest.mark.parametrize(("row_count", "expected_rows"), [(4, [0, 1]), (5, [0, 1])])
def test_distributed_step_gives_the_first_replica_its_rows(row_count, expected_rows):
    context, rows = DistributionContext(), tf.Variable([-1, -1])
    context.replica_count = 2
    context.build_distributed_step(rows.assign)(tf.range(row_count))
    assert_array_equal(rows, expected_rows)
