import numpy as np
import pytest
from PIL import Image

from keras_stn.data import documents as documents_module
from keras_stn.data.documents import (
    IndexedDocuments,
    load_documents,
    load_labeled_scenes,
    load_scene_assets,
    select_test_labels,
)
from keras_stn.data.fingerprints import encode_record

from support.smooth_images import make_smooth_images

IMAGES = make_smooth_images(6, 24, 32)
HEADER = "image,tl_x,tl_y,tr_x,tr_y,br_x,br_y,bl_x,bl_y,split,group"


def write_image(path, pixels=IMAGES[0]):
    path.parent.mkdir(exist_ok=True)
    Image.fromarray(pixels).save(path)


def write_labeled_images(directory, splits, groups="", images=IMAGES):
    """Writes `0.png`, `1.png` and so on, and a table with one row for each of `splits`."""
    rows = [HEADER]
    for index, split in enumerate(splits):
        write_image(directory / f"{index}.png", images[index])
        rows.append(f"{index}.png,2,2,20,2,20,20,2,20,{split},{groups[index : index + 1]}")
    (directory / "corners.csv").write_text("\n".join(rows))
    return directory


def get_filenames(labels):
    return [label.image_source.name for label in labels]


def make_training_record(documents, indices):
    fingerprints = IndexedDocuments(documents).get_split_index("train").fingerprints
    return encode_record(fingerprints.take(np.array(indices)), max_distance=0.02)


def test_load_documents_lists_templates_and_backgrounds(tmp_path):
    for path in "templates/a.png", "Flat_Pages/b.png", "backgrounds/c.png", "other/d.png":
        write_image(tmp_path / path)
    documents = load_documents(tmp_path, labels=False)
    assert sorted(file.name for file in documents.templates) == ["a.png", "b.png"]
    assert [file.name for file in documents.backgrounds] == ["c.png"]
    assert not documents.skipped


def test_load_documents_reports_unlabeled_images_and_other_files(tmp_path):
    write_labeled_images(tmp_path, ["train"])
    write_image(tmp_path / "extra.png")
    (tmp_path / "notes.txt").write_text("notes")
    unlabeled_message, other_file_message = load_documents(tmp_path).skipped
    assert "extra.png" in unlabeled_message
    assert "notes.txt" in other_file_message


def test_load_documents_rejects_directory_without_data(tmp_path):
    write_image(tmp_path / "unlabeled.png")
    with pytest.raises(ValueError, match="has no labels"):
        load_documents(tmp_path, labels=False)


def test_load_scene_assets_downscales_only_large_images(tmp_path):
    write_image(tmp_path / "templates/large.png", np.zeros((100, 1536, 3), "uint8"))
    write_image(tmp_path / "templates/small.png")
    assets = load_scene_assets(load_documents(tmp_path, labels=False).templates)
    assert [asset.shape for asset in assets] == [(50, 768, 3), (24, 32, 3)]


def test_load_labeled_scenes_scales_corners_with_each_axis(tmp_path):
    write_labeled_images(tmp_path, ["train"], images=[np.zeros((30, 896, 3), "uint8")])
    (scene,) = load_labeled_scenes(load_documents(tmp_path).labels)
    assert scene.image.shape == (30, 448, 3)
    assert scene.corners.tolist() == [[1, 2], [10, 2], [10, 20], [1, 20]]


def test_indexed_documents_caches_split_index(tmp_path):
    dataset = IndexedDocuments(load_documents(write_labeled_images(tmp_path, ["train"] * 2)))
    assert dataset.get_split_index("train") is dataset.get_split_index("train")


def test_indexed_documents_does_not_decode_given_training_scenes(tmp_path, monkeypatch):
    documents = load_documents(write_labeled_images(tmp_path, ["train"] * 3))
    dataset = IndexedDocuments(documents, list(load_labeled_scenes(documents.labels)))
    monkeypatch.setattr(documents_module, "read_pixels", lambda _: pytest.fail("decoded again"))
    assert len(dataset.get_split_index("train").fingerprints) == 3


@pytest.mark.parametrize(
    ("splits", "expected_filenames"),
    [
        (["train", "validation", "test"], ["2.png"]),
        (["train", "validation"], ["1.png"]),
        (["train", "train"], ["0.png", "1.png"]),
    ],
)
def test_select_test_labels_prefers_test_then_validation(splits, expected_filenames, tmp_path):
    documents = load_documents(write_labeled_images(tmp_path, splits))
    assert get_filenames(select_test_labels(documents)) == expected_filenames


def test_select_test_labels_excludes_groups_of_training_images(tmp_path):
    documents = load_documents(write_labeled_images(tmp_path, ["train"] * 4, groups="aa"))
    labels = select_test_labels(documents, [make_training_record(documents, [0])])
    assert get_filenames(labels) == ["2.png", "3.png"]


def test_select_test_labels_rejects_dataset_of_training_images(tmp_path):
    documents = load_documents(write_labeled_images(tmp_path, ["train"] * 2))
    with pytest.raises(ValueError, match=f"trained on every image of .*{tmp_path.name}"):
        select_test_labels(documents, [make_training_record(documents, [0, 1])])


def test_select_test_labels_rejects_dataset_without_labels(tmp_path):
    write_image(tmp_path / "templates/a.png")
    with pytest.raises(ValueError, match="has no labeled images to score"):
        select_test_labels(load_documents(tmp_path, labels=False))
