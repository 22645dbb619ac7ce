import pytest

from keras_stn.annotations.corner_labels import read_corner_labels

from support.annotation_files import CORNERS, make_coco_json, make_labelme_json, write_blank_image

POLYGON = "polygon", CORNERS


def test_cvat_subsets_may_share_file_names(tmp_path):
    (tmp_path / "annotations").mkdir()
    for subset in "Train", "my_test":
        write_blank_image(tmp_path / "images" / subset / "a.jpg")
        content = make_coco_json(segmentation=[CORNERS.ravel().tolist()])
        (tmp_path / "annotations" / f"instances_{subset}.json").write_text(content)
    labels = read_corner_labels(tmp_path)
    actual = [(label.image_source.parent.name, label.split) for label in labels]
    assert actual == [("Train", "train"), ("my_test", "test")]


@pytest.mark.parametrize("text", ["[1, 2]", '{"name": "settings"}', make_labelme_json()])
def test_json_without_annotations_is_ignored(data_directory, text):
    (data_directory / "a.json").write_text(text)
    assert read_corner_labels(data_directory) == []


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (make_labelme_json(("polygon", CORNERS[:3])), r"a\.json: it has 3 points"),
        (make_labelme_json(POLYGON, imageWidth=90, imageHeight=1200), "resized or rotated"),
        (make_labelme_json(POLYGON, POLYGON), "2 shapes"),
        (make_coco_json(segmentation={"counts": "x"}), "annotation 3: it has neither"),
        (make_coco_json(image_id=8), "annotation 3: the entry is incomplete or malformed"),
        ('{"annotations": []}', r"a\.json has no list of images"),
        ("{", r"a\.json is not JSON"),
    ],
    ids=lambda value: value[-20:],
)
def test_invalid_json_is_reported_with_location(data_directory, text, message):
    (data_directory / "a.json").write_text(text)
    with pytest.raises(ValueError, match=message):
        read_corner_labels(data_directory)
