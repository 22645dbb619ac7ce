"""Measures the jitter and recovery time of the `live` signature, on videos made from still images.

python -m benchmarks.documents.live LABELED_IMAGES [MODEL]
"""

import itertools
import sys
from typing import NamedTuple

import cv2
import numpy as np

from benchmarks import timing
from keras_stn.data.scenes.matrices import make_similarity_matrix, project_points
from keras_stn.evaluation.document import compute_corner_error, load_test_cases
from keras_stn.inference.quadrilateral import warp_image
from keras_stn.rectification.detection import MIN_CONFIDENCE
from keras_stn.rectification.pipeline import open_aligner

FRAME_COUNT = 40
WARM_UP_FRAME_COUNT = 5
RECOVERY_FRAME_COUNT = 15
NOISE_DEVIATION = 3
MAX_CORRECT_ERROR = 0.02

# A camera pose is an angle in radians, and x and y shifts in pixels. `None` is an occluded frame.
IDENTITY_POSE = 0, 0, 0
SHAKE_FREQUENCIES = 0.21, 0.33, 0.27
SHAKE_AMPLITUDES = 0.04, 20, 15


class FrameResult(NamedTuple):
    """A frame's corners in the still image's coordinates, and whether they were accepted."""

    corners: np.ndarray
    is_confident: bool


def render_frame(image, pose, rng):
    """Returns a noisy frame, and the matrix from the image's coordinates to the frame's."""
    size = image.shape[1::-1]
    angle, *shift = pose or IDENTITY_POSE
    center = np.divide(size, 2)
    matrix = make_similarity_matrix(angle, center + shift) @ make_similarity_matrix(0, -center)
    if pose is None:
        frame = cv2.resize(rng.integers(40, 200, (3, 4, 3), "uint8"), size)
    else:
        frame = warp_image(image, matrix, size, cv2.BORDER_REPLICATE)
    noise = rng.normal(0, NOISE_DEVIATION, (*frame.shape[:2], 1))
    return (frame + noise).clip(0, 255).astype("uint8"), matrix


def track_document(model, image, poses, rng, signature="live"):
    """Runs a signature on each frame. Returns the results after the warm-up frames."""
    no_corners = np.zeros((1, 4, 2), "float32")
    previous_corners, results = no_corners, []
    for pose in poses:
        frame, matrix = render_frame(image, pose, rng)
        state = {"previous": previous_corners} if signature == "live" else {}
        outputs = model.run(signature, images=frame[None], **state)
        is_confident = outputs["confidence"][0] >= MIN_CONFIDENCE
        previous_corners = outputs["corners"] if is_confident else no_corners
        corners = project_points(np.linalg.inv(matrix), outputs["corners"][0])
        results.append(FrameResult(corners, is_confident))
    return results[WARM_UP_FRAME_COUNT:]


def measure_jitter(model, case, poses, rng, signature):
    """Returns the mean corner error between consecutive frames, and against the label."""
    results = track_document(model, case.load_pixels(), poses, rng, signature)
    trajectory = [result.corners for result in results]
    pairs = itertools.pairwise(trajectory)
    jitter = np.mean([compute_corner_error(current, previous) for previous, current in pairs])
    return jitter, np.mean([compute_corner_error(corners, case.corners) for corners in trajectory])


def print_jitter_table(model, cases, rng):
    shake = np.sin(np.arange(FRAME_COUNT)[:, None] * SHAKE_FREQUENCIES) * SHAKE_AMPLITUDES
    videos = {"still": [IDENTITY_POSE] * FRAME_COUNT, "hand-held": shake.tolist()}
    timing.print_header("video", "signature", "jitter, median (worst photo)", "error, median")
    for (name, poses), signature in itertools.product(videos.items(), ("live", "corners")):
        measurements = [measure_jitter(model, case, poses, rng, signature) for case in cases]
        jitters, errors = np.transpose(measurements)
        timing.print_row(
            name,
            f"`{signature}`",
            f"{np.median(jitters):.3%} ({max(jitters):.3%})",
            f"{np.median(errors):.2%}",
        )


def count_frames_until_correct(results, true_corners):
    for count, (corners, is_confident) in enumerate(results, 1):
        if is_confident and compute_corner_error(corners, true_corners) < MAX_CORRECT_ERROR:
            return count
    return np.inf


def print_recovery(label, occluded_frame_count, model, cases, rng):
    """Moves the document abruptly, optionally behind an occlusion."""
    frame_counts, loss_detection_count = [], 0
    for case in cases:
        image = case.load_pixels()
        displaced_pose = 0.5, 0.12 * image.shape[1], 0
        poses = [
            *[displaced_pose] * WARM_UP_FRAME_COUNT,
            *[None] * occluded_frame_count,
            *[IDENTITY_POSE] * RECOVERY_FRAME_COUNT,
        ]
        results = track_document(model, image, poses, rng)
        if not results[0].is_confident:
            loss_detection_count += 1
        visible_results = results[occluded_frame_count:]
        frame_counts.append(count_frames_until_correct(visible_results, case.corners))
    print(
        f"{label}: {loss_detection_count} of {len(cases)} noticed at once; "
        f"frames to recover: {sorted(frame_counts)}"
    )


def main(data_path, model_name="document_aligner"):
    model, cases = open_aligner(model_name), load_test_cases(data_path)
    rng = np.random.default_rng(0)
    print_jitter_table(model, cases, rng)
    print_recovery("covered for 3 frames", 3, model, cases, rng)
    print_recovery("jumps with no gap", 0, model, cases, rng)


if __name__ == "__main__":
    main(*sys.argv[1:])
