from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from test_detector import canopy_with

from casa_perception.errors import CasaError
from casa_perception.inference.frames import decode_frame, open_frame
from casa_perception.simulation.messages import build

RGB = np.zeros((16, 24, 3), np.uint8)
RGB[:, :12], RGB[:, 12:] = (220, 30, 20), (20, 60, 200)


def raw(encoding, samples, padding=0, **fields):
    rows = np.pad(samples.reshape(len(samples), -1).view(np.uint8), ((0, 0), (0, padding)))
    sizes = {
        "width": 24,
        "height": 16,
        "step": rows.shape[1],
        "is_bigendian": 0,
        "data": rows.tobytes(),
    }
    return SimpleNamespace(encoding=encoding, **sizes | fields)


def rgb_of(message):
    pixels, bgr, _ = decode_frame(message)
    return pixels[..., ::-1] if bgr else pixels


def mosaic(pattern):
    channels = np.tile(np.reshape(["rgb".index(colour) for colour in pattern], (2, 2)), (8, 12))
    return np.take_along_axis(RGB, channels[..., None], 2)[..., 0]


def packed_yuv(order):
    y, u, v = np.moveaxis(
        RGB @ np.array([[0.257, -0.148, 0.439], [0.504, -0.291, -0.368], [0.098, 0.439, -0.071]])
        + (16, 128, 128),
        2,
        0,
    )
    planes = {"y": y[:, ::2], "u": u[:, ::2], "v": v[:, ::2]}
    return np.dstack([planes[name] for name in order]).round().astype(np.uint8)


ENCODED = {
    "rgb8": RGB,
    "bgr8": RGB[..., ::-1].copy(),
    "rgba8": cv2.cvtColor(RGB, cv2.COLOR_RGB2RGBA),
    "bgra8": cv2.cvtColor(RGB, cv2.COLOR_RGB2BGRA),
    "rgb16": RGB.astype("<u2") << 8,
    "bgr16": (RGB[..., ::-1].astype("<u2") << 8).copy(),
    "yuv422": packed_yuv("uyvy"),
    "yuv422_yuy2": packed_yuv("yuyv"),
    **{f"bayer_{pattern}8": mosaic(pattern) for pattern in ("rggb", "bggr", "gbrg", "grbg")},
    "bayer_rggb16": mosaic("rggb").astype("<u2") << 8,
}


@pytest.mark.parametrize("padding", [0, 6])
@pytest.mark.parametrize("encoding", ENCODED)
def test_every_encoding_gives_the_same_colours(encoding, padding):
    pixels = rgb_of(raw(encoding, ENCODED[encoding], padding))
    assert pixels.shape == RGB.shape
    assert np.abs(pixels[8, [4, 20]].astype(int) - RGB[8, [4, 20]]).max() <= 2


@pytest.mark.parametrize("encoding", ["bgra8", "bayer_rggb8", "bayer_bggr8"])
def test_cv_bridge_agrees(encoding):
    bridge = pytest.importorskip("cv_bridge").CvBridge()
    message = raw(encoding, ENCODED[encoding])
    assert (rgb_of(message) == bridge.imgmsg_to_cv2(message, "rgb8")).all()


def test_big_endian():
    assert (
        rgb_of(raw("rgb16", (RGB.astype("u2") << 8).astype(">u2"), is_bigendian=1)) == RGB
    ).all()


@pytest.mark.parametrize("name", ["jpeg", "jpg", "rgb8; jpeg compressed bgr8", "png"])
def test_compressed_formats_decode_alike(name):
    data = cv2.imencode(".png" if name == "png" else ".jpg", RGB[..., ::-1])[1]
    assert (
        np.abs(rgb_of(SimpleNamespace(format=name, data=data))[8, 2].astype(int) - RGB[8, 2]).max()
        < 8
    )


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (raw("rgb8", RGB, step=70), "step is 70"),
        (raw("rgb8", RGB, data=bytes(100)), "data has 100 bytes"),
        (raw("rgb8", RGB, width=0), "width 0"),
        (raw("rgb8", RGB, width=10**6, height=10**6), "limit"),
        (raw("rbg8", RGB), "Did you mean 'rgb8'"),
        (raw("8UC3", RGB), "no colour order"),
        (SimpleNamespace(format="jpeg", data=b""), "no readable JPEG"),
        (SimpleNamespace(format="h264", data=bytes(50)), "h264"),
        (
            SimpleNamespace(
                format="jpeg", data=cv2.imencode(".jpg", np.tile(RGB, (20, 20, 1)))[1][:3000]
            ),
            "cut short",
        ),
    ],
)
def test_a_bad_frame_names_its_cause(message, cause):
    with pytest.raises(CasaError, match=cause):
        decode_frame(message)


@given(
    st.sampled_from([*ENCODED, "nv12", "mono8"]),
    *[st.integers(0, 9)] * 2,
    st.integers(0, 60),
    st.integers(0, 700),
)
def test_any_frame_decodes_to_its_size_or_is_refused(encoding, width, height, step, length):
    message = raw(encoding, RGB, width=width, height=height, step=step, data=bytes(length))
    try:
        pixels = decode_frame(message).pixels
    except CasaError:
        return
    assert (pixels.shape, pixels.dtype) == ((height, width, 3), np.uint8)


@pytest.mark.parametrize(
    ("size_px", "decoded_px"),
    [((1280, 720), 640), ((1920, 1080), 960), ((1281, 721), 1281), ((640, 360), 640)],
)
def test_a_jpeg_is_decoded_no_larger_than_needed_and_boxes_stay_in_its_pixels(
    detector, size_px, decoded_px
):
    pixels = cv2.resize(canopy_with([(400, 300, 60)]), size_px)
    jpeg = SimpleNamespace(format="jpeg", data=cv2.imencode(".jpg", pixels[..., ::-1])[1].tobytes())
    jpeg.header = build("std_msgs/msg/Header")
    frame = detector.see(jpeg).frame
    assert (frame.size_px, frame.pixels.shape[1]) == (size_px, decoded_px)
    assert detector.detect_frame(frame).boxes[0] == pytest.approx(
        detector.detect(pixels).boxes[0], abs=5
    )


@pytest.mark.parametrize(
    ("encoding", "shape"),
    [
        ("bgr8", (16, 72)),
        ("rgb16", (16, 144)),
        ("bayer_grbg8", (16, 24)),
        ("bayer_rggb16", (16, 48)),
        ("yuyv", (16, 48)),
        ("nv12", (24, 24)),
    ],
)
@given(left=st.integers(0, 22), top=st.integers(0, 14), size=st.integers(1, 24))
def test_a_part_has_the_pixels_of_the_whole_frame(encoding, shape, left, top, size):
    samples = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    frame = open_frame(raw(encoding, samples, padding=3))
    right, bottom = min(left + size, 24), min(top + size, 16)
    part = frame.part([left, top, right, bottom])
    assert np.array_equal(part.pixels, frame.whole().pixels[top:bottom, left:right])
    assert frame.picture() == frame.whole().picture()


def test_the_guard_gets_a_small_copy_of_a_large_mosaic_in_its_true_colours():
    samples = np.tile(np.array([(200, 120), (120, 40)], np.uint8), (1080, 1920))
    overview = open_frame(raw("bayer_rggb8", samples, width=3840, height=2160)).overview()
    assert (overview.size_px, overview.pixels.shape) == ((3840, 2160), (720, 1280, 3))
    assert (overview.pixels == (200, 120, 40)).all() and not overview.bgr
