"""Labels as people and their tools write them."""

import json

import pytest
from PIL import Image

from trainers.data.photos.labelled_folder import read_folder
from trainers.errors import Refusal

CAMERAS = [f"cam{n // 2}/IMG_{n % 2}.JPG" for n in range(6)]
FLAT = [f"{n}.jpg" for n in range(6)]
BIRDS = ["crow", "duck"] * 3


@pytest.fixture
def read(tmp_path):
    def read(names, tables, encoding="utf-8", **options):
        for name in names:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            Image.new("RGB", (8, 8)).save(tmp_path / name)
        for name, lines in tables.items():
            (tmp_path / name).write_text("\n".join(lines), encoding=encoding)
        folder = read_folder(tmp_path, **options)
        of = {path: label for label, files in folder.classes.items() for path in files}
        folder.labels = [of.get(tmp_path / name) for name in names]
        folder.said = "\n".join(folder.notices)
        return folder

    return read


def table(header, *columns):
    return [header, *(",".join(map(str, row)) for row in zip(*columns, strict=False))]


TIMELAPSE = table(
    "File,RelativePath,DeleteFlag,Species",
    [name[5:] for name in CAMERAS],
    [name[:4] for name in CAMERAS],
    ["false"] * 6,
    BIRDS,
)
UPLOADS = [f"/data/upload/3/0a1b2c3{n}-{n}.jpg" for n in range(6)]
SERVED = [f"/data/local-files/?d=my%20photos/{name}" for name in CAMERAS]
TASKS = [
    {"data": {"image": x}, "annotations": [{"result": [{"value": {"choices": [bird]}}]}]}
    for x, bird in zip(UPLOADS, BIRDS, strict=True)
]
SHORT_TASKS = [{"image": x, "choice": bird} for x, bird in zip(SERVED, BIRDS, strict=True)]


@pytest.mark.parametrize(
    ("names", "file", "lines"),
    [
        (CAMERAS, "labels.csv", table("image,label", CAMERAS, BIRDS)),
        (CAMERAS, "labels.csv", table("file,class", CAMERAS, BIRDS)),
        (CAMERAS, "TimelapseData.csv", TIMELAPSE),
        (CAMERAS, "labels.csv", ["File,Relative Path,Delete Flag,Species", *TIMELAPSE[1:]]),
        (FLAT, "labels.csv", table("image,label,probability", FLAT, BIRDS, [0.9] * 6)),
        (FLAT, "project-3.csv", table("id,choice,image", range(9, 15), BIRDS, UPLOADS)),
        (CAMERAS, "project-3.csv", table("choice,image", BIRDS, SERVED)),
        ([x[15:] for x in UPLOADS], "labels.csv", table("image,label", FLAT, BIRDS)),
        (FLAT, "project-3-at-2026.json", [json.dumps(TASKS)]),
        (CAMERAS, "labels.json", [json.dumps(SHORT_TASKS)]),
        (FLAT, "_classes.csv", table("filename, crow, duck", FLAT, [" 1, 0", " 0, 1"] * 3)),
        ([f"00{x}" for x in FLAT], "labels.csv", table("id,label", range(6), BIRDS)),
    ],
)
def test_a_table_gives_the_species(read, names, file, lines):
    folder = read(names, {file: lines})
    assert (folder.labels, folder.source.endswith(f"of {file}")) == (BIRDS, True)


def test_cameras_that_each_saw_one_species_are_no_classes(read):
    labels = ["crow", "crow", "duck", "duck", "fox", "fox"]
    assert read(CAMERAS, {"labels.csv": table("image,label", CAMERAS, labels)}).labels == labels


def test_a_table_corrects_class_folders_and_labels_what_waits(read):
    names = ["crow/0.jpg", "crow/1.jpg", "duck/2.jpg", "unlabelled/3.jpg", "unlabelled/4.jpg"]
    lines = ["image,label,probability", "crow/1.jpg,Duck,0.6", "unlabelled/3.jpg,crow,0.9"]
    folder = read(names, {"labels.csv": [*lines, "unlabelled/4.jpg,unknown,"]})
    assert folder.labels == ["crow", "duck", "duck", "crow", None]


def test_corrected_answers_join_typed_labels_and_never_overrule_them(read):
    typed = table("image,label", FLAT[:3], BIRDS)
    answers = table("image,label,probability", FLAT[2:], ["duck", "duck", "crow", "'=1"], "1111")
    folder = read(FLAT, {"batch1.csv": typed, "batch2.csv": answers})
    assert folder.labels == [*BIRDS[:5], "=1"]


@pytest.mark.parametrize(
    ("file", "lines", "message"),
    [
        ("labels.csv", table("image,label", CAMERAS, ["Krähe"] * 6), "labels.csv is not UTF-8"),
        ("labels.csv", table("image,Art", CAMERAS, BIRDS), "image and Art, is headed label"),
        ("labels.csv", table("Bild,Art", CAMERAS, BIRDS), "names the columns image,label"),
        ("labels.csv", table("image,label", FLAT, BIRDS), "labels.csv labels none"),
        ("labels.csv", ["image,label"], "labels.csv labels none"),
        ("labels.csv", [], "names the columns image,label"),
        ("labels.csv", ["image,label", "IMG_0.JPG,crow"], "Give its folder too"),
        ("notes.csv", table("file,category", CAMERAS, BIRDS), "name it labels.csv. If the folders"),
        ("labels.csv", table("image,label", CAMERAS, ["a", "a;b"]), "line 3: 'a;b' names several"),
        ("labels.csv", table("image,label", CAMERAS, ["a", "b", '"b, a"']), "names several"),
        ("_classes.csv", table("file,a,b", CAMERAS, "1", "1"), "is both a and b"),
    ],
)
def test_a_table_that_cannot_be_used_never_leaves_the_cameras_as_classes(
    read, file, lines, message
):
    with pytest.raises(Refusal, match=message):
        read(CAMERAS, {file: lines}, encoding="cp1252")


def test_every_table_that_is_not_read_is_named_with_the_cause(read):
    tables = {"sizes.csv": ["file,width"], "predictions.csv": table("image,label", CAMERAS, BIRDS)}
    said = read(CAMERAS, tables).said
    assert "sizes.csv: none of its columns" in said and "predictions.csv is not read" in said


def test_a_column_is_named_and_another_can_be_chosen(read):
    tables = {"labels.csv": table("file,class,Species", FLAT, ["Aves"] * 6, BIRDS)}
    assert "the column class is read. For Species, give fit" in read(FLAT, tables).said
    assert read(FLAT, tables, label_column="species").labels == BIRDS
    with pytest.raises(Refusal, match="Did you mean 'Species'"):
        read(FLAT, tables, label_column="specie")


def test_codes_keep_their_capitals_and_merged_spellings_are_named(read):
    labels = ["C", "c", "Na", "Iron", "iron", "NA"]
    folder = read(FLAT, {"labels.csv": table("image,label", FLAT, labels)})
    assert folder.labels == ["C", "c", "Na", "Iron", "Iron", None]
    assert "'iron' and 'Iron' are read as one class" in folder.said


@pytest.mark.parametrize("top", ["", "train/"])
@pytest.mark.parametrize("other", ["unlabelled", "no_label", "$RECYCLE.BIN/S-1", "#recycle/crow"])
def test_bins_and_unlabelled_photos_are_no_classes(read, top, other):
    folder = read([f"{top}crow/0.jpg", f"{top}trash/1.jpg", f"{other}/2.jpg"], {})
    assert (list(folder.classes), other.split("/")[0] in folder.said) == (["crow", "trash"], True)


def test_groups_come_from_a_column_or_from_subfolders(read):
    tables = {
        "labels.csv": table("image,label,group,day", CAMERAS, BIRDS, [*"aabb", "", ""], "121212")
    }
    for group_by, groups in (
        (None, list("aabb")),
        ("Day", list("121212")),
        ("folders", [name[:4] for name in CAMERAS]),
    ):
        assert list(read(CAMERAS, tables, group_by=group_by).groups.values()) == groups
    with pytest.raises(Refusal, match="Unknown column 'site'"):
        read(CAMERAS, tables, group_by="site")


def test_a_subfolder_of_one_name_is_one_group_in_every_class(read):
    names = ["crow/cam1/0.jpg", "crow/cam2/1.jpg", "duck/2.jpg", "duck/cam1/3.jpg"]
    assert list(read(names, {}, group_by="folders").groups.values()) == ["cam1", "cam2", "cam1"]
