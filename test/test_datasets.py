import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from casa_perception.datasets.photos import read_bgr, upright_size_px
from casa_perception.datasets.reading import read_dataset
from casa_perception.datasets.yolo import read_labels
from casa_perception.errors import CasaError

BOX = [0.4, 0.3, 0.6, 0.7]


def labels(tmp_path, text):
    (tmp_path / "a.txt").write_bytes(text.encode())
    return read_labels(tmp_path / "a.txt", 2)


@pytest.mark.parametrize(
    "text",
    [
        "1 0.5 0.5 0.2 0.4",
        "\ufeff\r\n1\t0.5\t0.5\t0.2\t0.4\r\n\r\n",
        "1.0, 0.5, 0.5, 0.2, 0.4\n,,,,\n",
        "1 0.4 0.3 0.6 0.5 0.5 0.7\n",
    ],
)
def test_labels_read_as_meant(tmp_path, text):
    boxes, class_ids = labels(tmp_path, text)
    assert (boxes.tolist(), class_ids.tolist()) == ([pytest.approx(BOX)], [1])


def test_rounding_past_the_edge_is_clipped(tmp_path):
    assert labels(tmp_path, "0 0.5 0.5 1.0004 1.0004")[0].tolist() == [[0, 0, 1, 1]]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("0 320 240 50 60", "pixels"),
        ("0 nan 0.5 0.1 0.1", "outside 0 to 1"),
        ("2 0.5 0.5 0.1 0.1", "class 2"),
        ("0 0.5 0.5 0.1", "neither"),
        ("0 0,5 0,5 0,1 0,1", "decimal points"),
        ("ant 0.5 0.5 0.1 0.1", "'ant'"),
    ],
)
def test_a_bad_label_is_refused_with_file_and_line(tmp_path, line, cause):
    with pytest.raises(CasaError, match=rf"a\.txt, line 2.*{cause}"):
        labels(tmp_path, f"0 0.5 0.5 0.1 0.1\n{line}")


@given(text=st.text("01.5 \t\r\n,-e", max_size=40))
def test_any_label_text_gives_boxes_inside_the_photo_or_is_refused(tmp_path, text):
    try:
        boxes, class_ids = labels(tmp_path, f"0 0.5 0.5 0.1 0.1{text}")
    except CasaError:
        return
    assert ((boxes >= 0) & (boxes <= 1)).all()
    assert set(class_ids) <= {0, 1}


@pytest.mark.parametrize(
    ("index", "content", "photos", "label_folder"),
    [
        ("data.yaml", "train: ../train/images\nnames: [ant, bee]", "train/images", "train/labels"),
        (
            "data.yaml",
            "path: /gone\ntrain: images/train\nnames: {1: bee, 0: ant}",
            "images/train",
            "labels/train",
        ),
        ("classes.txt", "ant\r\nbee\r\n\r\n", ".", "."),
    ],
)
def test_folders_as_tools_write_them(tmp_path, index, content, photos, label_folder):
    root = tmp_path / "mes données"
    for folder in (photos, label_folder):
        (root / folder).mkdir(parents=True, exist_ok=True)
    (root / index).write_text(content)
    for name, text in (("a.JPG", "1 0.5 0.5 0.2 0.4"), ("empty.png", "")):
        Image.new("RGB", (8, 8)).save(root / photos / name)
        (root / label_folder / name).with_suffix(".txt").write_text(text)
    data = read_dataset(root)
    assert data.class_names == ("ant", "bee")
    assert [len(photo.boxes) for photo in data.train] == [1, 0]


def test_exif_rotation_is_applied(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.zeros((10, 30, 3), np.uint8)).save(tmp_path / "a.jpg", exif=exif)
    assert read_bgr(tmp_path / "a.jpg").shape == (30, 10, 3)
    assert upright_size_px(tmp_path / "a.jpg") == (10, 30)
