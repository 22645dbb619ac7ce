import json

import pytest

from keras_stn import RECIPES
from keras_stn.training.registry import create_task, read_recipe


def count_conv_weights(size, inputs, outputs):
    return size * size * inputs * outputs + outputs


def count_dense_weights(inputs, outputs):
    return inputs * outputs + outputs


@pytest.mark.parametrize("name", RECIPES)
def test_named_recipe_round_trips_through_json(name):
    recipe = RECIPES[name]
    restored = read_recipe(json.loads(json.dumps(recipe.to_dict())))
    assert (type(restored), restored.name) == (type(recipe), name)
    assert restored.to_dict() == recipe.to_dict()


@pytest.mark.parametrize(
    ("dataset", "localizer_layers", "classifier_layers"),
    [
        (
            "gtsrb",
            [(7, 3, 6), (7, 6, 24), (24 * 24 * 24, 8)],
            [(7, 3, 6), (7, 6, 12), (12 * 12 * 12, 43)],
        ),
        (
            "mnist",
            [(7, 1, 4), (7, 4, 8), (8 * 8 * 8, 48), (48, 8)],
            [(9, 1, 3), (20 * 20 * 3, 10)],
        ),
    ],
)
def test_paper_recipes_have_the_weight_counts_of_table_1(
    dataset, localizer_layers, classifier_layers
):
    def count_weights(layers):
        return sum(
            count_conv_weights(*layer) if len(layer) == 3 else count_dense_weights(*layer)
            for layer in layers
        )

    localizer, classifier = count_weights(localizer_layers), count_weights(classifier_layers)
    fusions = sum(
        count_weights([(width, 256 * width), (256 * width, 8)]) for width in (8, 16, 24, 32)
    )
    aligners = {"stn": localizer, "icstn4": localizer, "destnet4": 4 * localizer + fusions}
    for row_name, aligner in aligners.items():
        model = create_task(f"paper_{dataset}_{row_name}").build_model()
        assert model.count_params() == aligner + classifier
