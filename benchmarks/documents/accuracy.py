"""Measures what `evaluate` omits: each background, a baseline, calibration, rotation and shape.

python -m benchmarks.documents.accuracy documents.zip [MODEL]
"""

import sys
from pathlib import Path

import numpy as np

from benchmarks import timing
from keras_stn import SceneGenerator, rectify
from keras_stn.data.documents import load_documents, load_scene_assets, select_test_labels
from keras_stn.evaluation.document import (
    DocumentCase,
    compute_auc,
    compute_corner_error,
    compute_jaccard,
    evaluate_cases,
    summarize_results,
)
from keras_stn.io.images import read_header, read_pixels
from keras_stn.models.document.losses import CornerTargets
from keras_stn.rectification.detection import MIN_CONFIDENCE, detect_document
from keras_stn.rectification.orientation import estimate_quarter_rotations
from keras_stn.rectification.pipeline import open_aligner

SCENE_COUNT = 1500
ORIENTATION_SCENE_COUNT = 500
SCENE_SIZES = (720, 960), (960, 720)
CONFIDENCE_BIN_EDGES = 0.1, 0.3, 0.5, 0.7, 0.9


def print_scores_by_background(model, documents):
    """Groups the pages by the background that their file name gives."""
    cases = [DocumentCase.from_label(label) for label in documents.labels]
    cases = [case._replace(group=case.name.split("_")[1]) for case in cases]
    print(*summarize_results(evaluate_cases(model, cases)), sep="\n")


def print_mean_quadrilateral_baseline(name, documents):
    """Evaluates the mean of the training corners as the prediction for every test image."""

    def read_size(label):
        return read_header(label.image_source).size

    relative_corners = [label.corners / read_size(label) for label in documents.get_labels("train")]
    mean_corners = np.mean(relative_corners, axis=0)
    pairs = [
        (mean_corners * read_size(label), label.corners) for label in documents.get_labels("test")
    ]
    auc = compute_auc([compute_corner_error(*pair) for pair in pairs])
    jaccard = np.mean([compute_jaccard(*pair) for pair in pairs])
    print(f"{name}, always the mean quad: AUC {auc:.3f}, Jaccard {jaccard:.3f}")


def is_detection_correct(image, corners, true_corners):
    """Applies the criterion that the confidence is trained to predict."""
    normalized_corners = (2 * corners / image.shape[1::-1] - 1).astype("float32")
    targets = CornerTargets(true_corners[None], image[None])
    return bool(targets.is_detected(normalized_corners[None])[0])


def is_orientation_correct(model, image, corners, true_corners):
    """Whether the estimated rotation makes the document's true first corner the top left."""
    rotation_count = estimate_quarter_rotations(rectify(image, corners), model)
    top_left = np.roll(corners, rotation_count, 0)[0]
    return np.linalg.norm(top_left - true_corners, axis=1).argmin() == 0


def print_calibration(confidences, is_correct, is_empty):
    bin_indices = np.digitize(confidences, CONFIDENCE_BIN_EDGES)
    timing.print_header("generated scenes", "mean confidence", "share right")
    for bin_index in np.unique(bin_indices):
        mask = bin_indices == bin_index
        timing.print_row(
            mask.sum(), f"{confidences[mask].mean():.2f}", f"{is_correct[mask].mean():.2f}"
        )
    is_accepted = confidences >= MIN_CONFIDENCE
    print(f"cropped: {is_accepted[is_empty].mean():.1%} of empty scenes")
    print(f"cropped: {is_accepted[is_correct].mean():.1%} of right answers")


def print_generated_scene_results(model, assets):
    """Measures the calibration, the false detections and the orientation on generated scenes."""
    templates = load_scene_assets(assets.templates)
    generator = SceneGenerator(templates, load_scene_assets(assets.backgrounds), 0.8, seed=12345)
    confidences, is_correct, is_empty, is_upright = [], [], [], []
    for index in range(SCENE_COUNT):
        image, true_corners = generator.scene(index, SCENE_SIZES[index % 2])
        detection = detect_document(model, image)
        confidences.append(detection.confidence)
        is_correct.append(is_detection_correct(image, detection.corners, true_corners))
        is_empty.append(np.isnan(true_corners).any())
        if is_correct[-1] and len(is_upright) < ORIENTATION_SCENE_COUNT:
            is_upright.append(is_orientation_correct(model, image, detection.corners, true_corners))
    print_calibration(np.array(confidences, "float64"), np.array(is_correct), np.array(is_empty))
    detections = [detect_document(model, read_pixels(file)) for file in assets.backgrounds]
    false_positive_count = sum(detection.is_document for detection in detections)
    print(f"cropped: {false_positive_count} of {len(detections)} backgrounds")
    print(f"upright: {np.mean(is_upright):.1%} of {len(is_upright)} generated scenes")


def print_orientation_and_shape(name, model, documents):
    """These images are upright, so the estimate should equal the rotation that is applied."""
    aspect_ratios, correct_counts = [], np.zeros(4, int)
    for label in select_test_labels(documents):
        page = rectify(read_pixels(label.image_source), label.corners)
        aspect_ratios.append(max(page.shape[:2]) / min(page.shape[:2]))
        for rotation_count in range(4):
            rotated_page = np.rot90(page, rotation_count).copy()
            if estimate_quarter_rotations(rotated_page, model) == rotation_count:
                correct_counts[rotation_count] += 1
    minimum, median, maximum = np.quantile(aspect_ratios, [0, 0.5, 1])
    print(f"{name}: {correct_counts} of {len(aspect_ratios)} upright, after 0 to 3 quarter turns")
    print(f"{name}: long over short side {median:.3f} ({minimum:.3f} to {maximum:.3f})")


def main(archive_path, model_name="document_aligner"):
    model = open_aligner(model_name)
    datasets = {
        name: load_documents(Path(archive_path, name)) for name in ("pages", "sudoku", "chess")
    }
    print_scores_by_background(model, datasets["pages"])
    for name in "sudoku", "chess":
        print_mean_quadrilateral_baseline(name, datasets[name])
    print_generated_scene_results(model, load_documents(Path(archive_path), labels=False))
    for name in "pages", "sudoku":
        print_orientation_and_shape(name, model, datasets[name])


if __name__ == "__main__":
    main(*sys.argv[1:])
