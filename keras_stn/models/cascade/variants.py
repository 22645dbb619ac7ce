"""`STN`, `CSTN`, `ICSTN`, `DeSTNet` and `Unaligned`: one cascade with different defaults."""

from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import keras

from keras_stn.geometry.registry import FamilyLike
from keras_stn.models.cascade.aligner import Aligner
from keras_stn.models.cascade.classifier import Cascade
from keras_stn.models.input_validation import validate_model_input_shape
from keras_stn.models.network_notation import (
    AUTO,
    DEFAULT_CLASSIFIER,
    DEFAULT_LOCALIZER,
    Auto,
    NetworkLike,
    resolve_classifier,
    resolve_network,
    resolve_normalization,
    resolve_view_size,
)
from keras_stn.serialization import register_serializable
from keras_stn.validation import Shape, Size, normalize_optional_size, validate_integer

ALIGNER_OPTIONS = frozenset(
    {
        "family",
        "update",
        "fusion",
        "repeats",
        "window",
        "output_size",
        "glimpse_size",
        "glimpse_extent",
        "normalization",
        "detach_glimpses",
        "fill_mode",
        "fill_value",
        "glimpse_margin",
    }
)
"""The arguments that a variant passes to its `Aligner`."""

# The default networks are designed for small views, so larger windows are downscaled.
_MAX_GLIMPSE_SIDE = 24
_MAX_OUTPUT_SIDE = 64


class CascadeVariant(Cascade):
    """A `Cascade` that builds its aligner and classifier. Subclasses differ only in defaults."""

    default_stages: ClassVar[int] = 4
    default_update: ClassVar[str | None] = None
    default_fusion: ClassVar[dict[str, Any] | None] = None
    shares_weights: ClassVar[bool] = False
    """Whether all stages run the same p-STN."""

    def __init__(
        self,
        input_shape: Shape,
        num_classes: int | None = None,
        stages: int | None = None,
        localiser: NetworkLike | Sequence[NetworkLike] = DEFAULT_LOCALIZER,
        classifier: NetworkLike = DEFAULT_CLASSIFIER,
        *,
        family: FamilyLike = "perspective",
        update: str | None = AUTO,
        fusion: dict[str, Any] | Auto | None = AUTO,
        repeats: int | Auto = AUTO,
        window: Size | None = None,
        output_size: Size | Auto | None = AUTO,
        glimpse_size: Size | Auto | None = AUTO,
        glimpse_extent: float = 1.0,
        normalization: str | None = AUTO,
        detach_glimpses: bool = False,
        fill_mode: str = "nearest",
        fill_value: float = 0.0,
        glimpse_margin: float = 0.0,
        aligner: Aligner | None = None,
        class_names: Sequence[str] | None = None,
        metadata: dict[str, Any] | None = None,
        name: str | None = None,
        trainable: bool | None = None,
    ) -> None:
        """Builds the aligner and the classifier.

        Args:
            input_shape: `(height, width, channels)`. Height and width may be `None`.
            num_classes: The number of classes. It is required unless `classifier` already has one
                output for each class.
            stages: The number of stages. It defaults to the length of a `localiser` list, or else
                to 4, except for `STN` (1) and `Unaligned` (0).
            localiser: The localizer network: a line of `build_network`'s notation, a `.keras`
                file, a layer or model (copied for each stage after the first), or a list with one
                of these for each stage.
            classifier: A line of notation, a `.keras` file, or a layer or model that outputs one
                logit or probability for each class. The notation, and a backbone that ends in
                features, get a last dense layer.
            family: A `TransformFamily` or its name.
            update: `compose`, `add` or `resample`, as in `Aligner`. `auto` is `resample` for `STN`,
                and otherwise `None`: `compose` if the family composes, or else `add`.
            fusion: The arguments of `DenseFusion` as a dict, or `None` for no fusion. `auto` is
                `{"expansion_rate": 4, "residual": True}` for `DeSTNet`, and otherwise `None`.
            repeats: The number of passes through the p-STNs. `auto` is `stages` for `ICSTN`, and
                otherwise 1.
            window: `(height, width)` in pixels of the central region to start from. It defaults to
                the whole image.
            output_size: `(height, width)` of the aligned image, or `None` for the window's. `auto`
                is the classifier's input size if that is static, and otherwise the window's,
                reduced to 64 for the default classifier.
            glimpse_size: `(height, width)` of each localizer's input, or `None` for the output
                size. `auto` is the localizer's input size if that is static, the window's reduced
                to 24 for the default localizer, and otherwise the output size.
            glimpse_extent: The size of the region that a glimpse covers, in windows.
            normalization: How the views are scaled for the networks: `standardize`, `unit` or
                `None`. `auto` is `standardize`, except for a network that rescales its own input.
            detach_glimpses: Whether to stop the gradient from a glimpse to the earlier stages.
            fill_mode: How points outside the image are sampled, as in `Warp`.
            fill_value: The value outside the image for `fill_mode="constant"`.
            glimpse_margin: The margin of the first glimpse in windows, as in `Aligner`.
            aligner: An existing `Aligner`, as a saved model has. `stages`, `localiser` and the
                arguments from `family` to `glimpse_margin` are then unused.
            class_names: The label of each class. It defaults to the class indices.
            metadata: JSON-serializable values to save with the model, such as its recipe.
            name: The name of the model.
            trainable: Sets `trainable` on every layer. `None` leaves each layer as it is.

        Raises:
            ValueError: If an argument is out of range, or disagrees with `stages` or `num_classes`.
        """
        validate_model_input_shape(input_shape)
        if aligner is not None:
            classifier_network = resolve_classifier(classifier, num_classes)
        else:
            stages = self._resolve_stage_count(stages, localiser)
            pstn_count = 1 if self.shares_weights else stages
            window_size = normalize_optional_size("window", window) or input_shape[:2]
            networks = _build_networks(
                localiser, pstn_count, classifier, num_classes, window_size, normalization
            )
            classifier_network = networks.classifier
            aligner = Aligner(
                networks.localizers,
                family=family,
                update=_resolve_auto(update, self.default_update),
                fusion=_resolve_auto(fusion, self.default_fusion),
                repeats=_resolve_auto(repeats, stages if self.shares_weights else 1),
                window=window,
                output_size=_resolve_auto(output_size, networks.output_size),
                glimpse_size=_resolve_auto(glimpse_size, networks.glimpse_size),
                glimpse_extent=glimpse_extent,
                normalization=networks.normalization,
                detach_glimpses=detach_glimpses,
                fill_mode=fill_mode,
                fill_value=fill_value,
                glimpse_margin=glimpse_margin,
                name="aligner",
            )
        super().__init__(
            input_shape,
            aligner,
            classifier_network,
            metadata=metadata,
            name=name,
            trainable=trainable,
        )
        self.set_class_names(class_names, expected_count=num_classes)

    @classmethod
    def _resolve_stage_count(
        cls, stages: int | None, localiser: NetworkLike | Sequence[NetworkLike]
    ) -> int:
        if stages is None:
            stages = len(localiser) if isinstance(localiser, list | tuple) else cls.default_stages
        validate_integer("stages", stages, minimum=min(1, cls.default_stages))
        return stages


@register_serializable
class STN(CascadeVariant):
    """The original spatial transformer. Each further stage resamples the previous stage's output.

    The arguments are those of `CascadeVariant`.

    Examples:
        >>> STN((28, 28, 1), 10).aligner.stages
        1
    """

    default_stages = 1
    default_update = "resample"


@register_serializable
class CSTN(CascadeVariant):
    """The compositional cascade: stages pass on parameters, and each samples the input image.

    The arguments are those of `CascadeVariant`.

    Examples:
        >>> CSTN((28, 28, 1), 10, stages=2, family="affine", update="add").output_shape
        (None, 10)
    """


@register_serializable
class ICSTN(CascadeVariant):
    """The inverse compositional cascade: a `CSTN` that runs the same p-STN at every stage.

    The arguments are those of `CascadeVariant`.

    Examples:
        >>> len(ICSTN((28, 28, 1), 10, stages=4).aligner.pstns)
        1
    """

    shares_weights = True


@register_serializable
class DeSTNet(CascadeVariant):
    """The densely fused cascade: each stage's update is fused from all predictions so far.

    The arguments are those of `CascadeVariant`.

    Examples:
        >>> import numpy as np
        >>> model = DeSTNet(input_shape=(50, 50, 3), num_classes=43, window=36)
        >>> model.align(np.zeros((1, 50, 50, 3), "uint8"))["corners"].round()
        array([[[ 7.,  7.],
                [43.,  7.],
                [43., 43.],
                [ 7., 43.]]], dtype=float32)
    """

    default_fusion: ClassVar[dict[str, Any]] = {"expansion_rate": 4, "residual": True}


@register_serializable
class Unaligned(CascadeVariant):
    """The baseline without alignment: the classifier alone, on the initial window.

    The arguments are those of `CascadeVariant`.

    Examples:
        >>> Unaligned((28, 28, 1), 10).aligner.weights
        []
    """

    default_stages = 0


class _Networks(NamedTuple):
    """The networks of a cascade, with the normalization and the default view sizes they need."""

    localizers: list[keras.Layer]
    classifier: keras.Layer
    normalization: str | None
    glimpse_size: Size | None
    output_size: Size | None


def _build_networks(
    localiser: NetworkLike | Sequence[NetworkLike],
    pstn_count: int,
    classifier: NetworkLike,
    class_count: int | None,
    window_size: Shape,
    normalization: str | None,
) -> _Networks:
    """Builds the localizers and then the classifier, which is the order of their random seeds."""
    if isinstance(localiser, list | tuple):
        sources = list(localiser)
        if len(sources) != pstn_count:
            raise ValueError(f"localiser lists {len(sources)} networks, expected {pstn_count}")
        networks = [resolve_network(source) for source in sources]
    else:
        sources = [localiser] * pstn_count
        networks = [
            resolve_network(source) if index == 0 else _copy_network(source)
            for index, source in enumerate(sources)
        ]
    networks.append(resolve_classifier(classifier, class_count))

    first_source = sources[0] if sources else DEFAULT_LOCALIZER
    glimpse_size = resolve_view_size(window_size, first_source, networks[0], _MAX_GLIMPSE_SIDE)
    output_size = resolve_view_size(window_size, classifier, networks[-1], _MAX_OUTPUT_SIDE)
    networks, normalization = resolve_normalization(networks, normalization)
    return _Networks(networks[:-1], networks[-1], normalization, glimpse_size, output_size)


def _copy_network(source: NetworkLike) -> keras.Layer:
    """Runs `resolve_network`, but returns a network that shares no variables with `source`."""
    if not isinstance(source, keras.Layer):
        return resolve_network(source)
    model = source if isinstance(source, keras.Model) else keras.Sequential([source])
    clone = keras.models.clone_model(model, recursive=True)
    if clone.built:
        clone.set_weights(model.get_weights())
    return clone


def _resolve_auto(value: Any, default: Any) -> Any:
    return default if isinstance(value, str) and value == AUTO else value
