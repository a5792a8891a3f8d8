"""Marks of parts from annotation tools give what parts.csv gives."""

import json

import numpy as np
import pytest
from PIL import Image

from trainers.data.photos.parts_file import read_parts
from trainers.errors import Refusal

COCO = {
    "images": [{"id": 7, "file_name": "robin/a b.jpg", "width": 200, "height": 100}],
    "categories": [{"id": 1, "name": "bird", "keypoints": ["Beak", "tail"]}],
    "annotations": [
        {"image_id": 7, "category_id": 1, "keypoints": [50, 20, 2, 150, 75, 2]},
        {"image_id": 7, "category_id": 1, "keypoints": [0] * 6},
    ],
}
SIZE = {"original_width": 200, "original_height": 100}
POINTS = [
    {"x": 25, "y": 20, "keypointlabels": ["Beak"]},
    {"x": 75, "y": 75, "keypointlabels": ["tail"]},
]
RESULT = [SIZE | {"type": "keypointlabels", "value": each} for each in POINTS]
CVAT = """<?xml version="1.0" encoding="utf-8"?>
<annotations><version>1.1</version>
<image id="0" name="robin/a b.jpg" width="400" height="200">{}</image></annotations>"""
SHAPES = '<points label="Beak" points="100.00,40.00"/><points label="tail" points="300,150"/>'


def label_studio(address):
    return [{"data": {"image": address}, "annotations": [{"result": RESULT}]}]


@pytest.fixture
def read(tmp_path):
    (tmp_path / "robin").mkdir()
    Image.new("RGB", (200, 100)).save(photo := tmp_path / "robin" / "a b.jpg")

    def read(content):
        file = tmp_path / ("marks.xml" if str(content).startswith("<") else "marks.json")
        file.write_text(content if isinstance(content, str) else json.dumps(content))
        parts = read_parts(file, [photo])
        return dict(zip(parts.names, parts.points[photo].tolist(), strict=True))

    return read


@pytest.mark.parametrize(
    "content",
    [
        COCO,
        label_studio("/data/upload/3/0f3a9c1e-a_b.jpg"),
        label_studio("/data/local-files/?d=photos/robin/a%20b.jpg"),
        [{"img": "s3://bucket/robin/a b.jpg", "kp-1": [SIZE | each for each in POINTS]}],
        [{"data": {"$undefined$": "a b.jpg"}, "annotations": [{"result": RESULT}]}],
        [{"data": {"image_url": "a b.jpg"}, "annotations": [{"result": RESULT}]}],
        COCO | {"images": [COCO["images"][0] | {"file_name": "images/0f3a9c1e-a_b.jpg"}]},
        CVAT.format(SHAPES),
        CVAT.format(f'<skeleton label="bird">{SHAPES}</skeleton>'),
    ],
    ids=[
        *("coco", "uploaded", "local files", "json-min", "unnamed key", "other key"),
        *("uploaded coco", "cvat points", "cvat skeleton"),
    ],
)
def test_an_export_gives_the_marks_in_the_photos_own_pixels(read, content):
    assert read(content) == {"beak": [50, 20], "tail": [150, 75]}


def test_a_photo_may_keep_its_prefix_and_one_with_two_objects_is_passed_over(tmp_path):
    photos = [tmp_path / f"0f3a9c1{n}-a.jpg" for n in range(2)]
    for path in photos:
        Image.new("RGB", (200, 100)).save(path)
    tasks = [label_studio(f"/data/upload/3/{path.name}")[0] for path in photos]
    tasks[1]["annotations"] = [{"result": [*RESULT, SIZE | {"value": POINTS[0] | {"x": 60}}]}]
    (tmp_path / "marks.json").write_text(json.dumps(tasks))
    parts = read_parts(tmp_path / "marks.json", photos)
    assert {x: y.tolist() for x, y in parts.points.items()} == {photos[0]: [[50, 20], [150, 75]]}
    assert f"passed over, on 1 photo, such as {photos[1]}" in parts.review()[0]


def test_label_studios_coco_gives_a_turned_photo_its_stored_size(read, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (100, 200)).save(tmp_path / "robin/a b.jpg", exif=exif)
    stored = COCO | {"images": [COCO["images"][0] | {"width": 100, "height": 200}]}
    assert read(stored | {"info": {"contributor": "Label Studio"}}) == read(COCO)
    with pytest.raises(Refusal, match="cropped or turned since"):
        read(stored)


def test_a_covered_part_is_hidden(read):
    covered = COCO | {"annotations": [COCO["annotations"][0] | {"keypoints": [50, 20, 2, 9, 9, 1]}]}
    for content in (covered, CVAT.format(SHAPES.replace('"tail"', '"tail" occluded="1"'))):
        assert np.isnan(read(content)["tail"]).all()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("{", "not COCO keypoints or a Label Studio export"),
        ({"images": []}, "'categories' is missing"),
        ("[" * 100_000, "nests far deeper"),
        ('<!DOCTYPE a [<!ENTITY b "c">]><annotations>&b;</annotations>', "has a DOCTYPE"),
        ("<annotations>", 'not a "CVAT for images" export'),
        (CVAT.format('<points label="a" points="1,2;30,40"/>'), "already has another a"),
        (CVAT.format('<points label="a" points="nan,2"/>'), "is not a place"),
        (CVAT.format(SHAPES).replace('"400"', '"100"'), "cropped or turned since"),
    ],
    ids=lambda each: str(each)[:20],
)
def test_a_faulty_export_is_refused_by_name(read, content, message):
    with pytest.raises(Refusal, match=rf"marks\.\w+: .*{message}"):
        read(content)
