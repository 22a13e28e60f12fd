"""From raw frames and a calibration file to depth and points."""

import base64
import json

import cv2
import numpy as np
import pytest
from PIL import Image

import pdvision
from calibration_files import (
    D1,
    D2,
    EUROC,
    HEIGHT,
    KALIBR,
    M1,
    M2,
    MIDDLEBURY,
    P1,
    P2,
    POSE,
    R1,
    R2,
    RAW,
    ROS,
    WIDTH,
    R,
    T,
    kalibr,
    kitti,
    opencv,
    pinhole,
    projection,
    raw_kitti,
    ros,
)
from conftest import ROOT, SAMPLE
from pdvision.cli import main
from support import opened, refusal, saved

DISTANCE = 2.0


def frame(matrix, distortion, rotation, shift, undistort=cv2.undistortPoints, size=(WIDTH, HEIGHT)):
    """Of a poster that lies across the first camera's axis."""
    pixels = np.indices(size, float).T.reshape(-1, 1, 2)
    rays = np.c_[undistort(pixels, matrix, distortion)[:, 0], np.ones(len(pixels))] @ rotation
    origin = -rotation.T @ shift[:, 0]
    hits = origin + rays * (DISTANCE - origin[2]) / rays[:, 2:]
    places = np.float32(hits[:, :2] * 170 + [215, 150]).reshape(*size[::-1], 2)
    return cv2.remap(np.array(Image.open(SAMPLE)), places, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)


def rectified(view, *camera):
    return cv2.remap(view, *cv2.initUndistortRectifyMap(*camera, (WIDTH, HEIGHT), cv2.CV_32FC1), cv2.INTER_CUBIC)


def distance_error(result, rotation=R1):
    """The median relative error of the points' distance along the first camera's axis."""
    assert len(result.points) > 0.6 * result.depth.size
    return np.median(np.abs((result.points[:, :3] @ rotation)[:, 2] / DISTANCE - 1))


FRAMES = frame(M1, D1, np.eye(3), 0 * T), frame(M2, D2, R, T)
RECTIFIED = rectified(FRAMES[0], M1, D1, R1, P1), rectified(FRAMES[1], M2, D2, R2, P2)
VIEW = np.array(Image.open(ROOT / "samples/left.jpg"))[120:200]
LEFT, RIGHT = VIEW[:, 200:320], VIEW[:, 208:328]


@pytest.mark.parametrize(
    ("files", "unit"),
    [([KALIBR], "m"), (ROS, "m"), (ROS[::-1], "m"), ([raw_kitti((240, 150))], "m"), ([RAW], None)],
    ids=["kalibr", "ros", "ros, right first", "kitti", "opencv"],
)
def test_raw_frames_put_a_plane_at_its_true_depth(files, unit):
    result = pdvision.stereo(*FRAMES, *files, max_disparity="auto", min_confidence=0.8)
    assert (result.report.warnings, result.report.views, result.report.depth_unit) == ([], "raw", unit)
    assert len(result.points) == np.isfinite(result.depth).sum() > 0.8 * result.depth.size
    assert distance_error(result) < 0.005
    height, width = result.depth.shape
    assert np.abs(result.rectified - RECTIFIED[0][:height, :width].astype(int)).mean() < 2


def test_two_files_go_through_every_door(client, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = dict(
        zip(("left", "right", "calibration", "second_calibration"), [*map(saved, FRAMES), *EUROC], strict=True)
    )
    options = {"max_disparity": 31, "quality": "fast"}
    expected = pdvision.stereo(**files, **options)
    assert distance_error(expected) < 0.01
    options |= {"output": "depth", "format": "npy"}
    by_form = opened(client.post("/v1/stereo", files=files, data=options).content)
    encoded = {name: base64.b64encode(content).decode() for name, content in files.items()}
    by_json = opened(base64.b64decode(client.post("/v1/stereo", json=encoded | options).json()["outputs"]["depth"]))
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    command = ["stereo", "left", "right", "--max-disparity=31", "--quality=fast", "--output=depth", "-o", "depth.npy"]
    both = ["--calibration", "calibration", "--calibration", "second_calibration"]
    assert main([*command, *both]) == 0
    assert json.loads(capsys.readouterr().out)["depth_unit"] == "m"
    for depth in (by_form, by_json, np.load("depth.npy")):
        assert np.array_equal(depth, expected.depth, equal_nan=True)
    assert main([*command, *both, "--second-calibration", "left"]) == 1
    assert "one file or two" in capsys.readouterr().err


@pytest.mark.parametrize("place", [(-0.12, 0), (0, 0.12), (0, -0.12)], ids=["left", "below", "above"])
@pytest.mark.parametrize("first_as_left", [True, False])
def test_the_second_camera_may_stand_on_any_side_and_either_frame_be_left(place, first_as_left):
    shift = -R @ np.array([[*place, 0.002]]).T
    frames = FRAMES[0], frame(M2, D2, R, shift)
    *rotations, first, second = cv2.stereoRectify(M1, D1, M2, D2, (WIDTH, HEIGHT), R, shift, alpha=0)[:4]
    left, camera = (0, (M1, D1, rotations[0], first)) if first_as_left else (1, (M2, D2, rotations[1], second))
    result = pdvision.stereo(frames[left], frames[1 - left], RAW | {"T": shift}, max_disparity=31)
    assert distance_error(result, rotations[0]) < 0.007
    assert np.abs(result.rectified - rectified(frames[left], *camera).astype(int)).mean() < 2
    is_swapped = first_as_left and place[0] < 0
    assert ["swapped" in warning for warning in result.report.warnings] == ([True] if is_swapped else [])
    # The other camera misses the strip of the view that lies away from it.
    towards = np.sign(place) * (1 if first_as_left else -1)
    rows, columns = np.nonzero(result.occluded)
    assert np.dot([columns.mean() / WIDTH - 0.5, rows.mean() / HEIGHT - 0.5], towards) < -0.3


def test_cameras_says_which_took_the_left_frame():
    named = pdvision.stereo(*FRAMES[::-1], KALIBR, cameras="cam1,cam0", max_disparity=31)
    mistaken = pdvision.stereo(*FRAMES[::-1], KALIBR, cameras=(0, 1), max_disparity=31)
    assert distance_error(named) < 0.005
    assert distance_error(mistaken) < 0.005
    assert named.report.warnings == []
    assert "order of cameras" in mistaken.report.warnings[0]


@pytest.mark.parametrize(
    ("files", "size", "words"),
    [
        ([KALIBR], (128, 80), []),
        (ROS, (128, 80), []),
        (ROS, (333, 208), ["was scaled"]),
        ([RAW], (128, 80), ["scaled from 256 x 160"]),
    ],
)
def test_resized_frames_give_the_same_depth(files, size, words):
    frames = (cv2.resize(view, size, interpolation=cv2.INTER_AREA) for view in FRAMES)
    result = pdvision.stereo(*frames, *files, max_disparity=31)
    assert result.depth.shape == size[::-1]
    assert distance_error(result) < 0.01
    assert (
        np.abs(result.rectified - cv2.resize(RECTIFIED[0], size, interpolation=cv2.INTER_AREA).astype(int)).mean() < 3
    )
    assert all(part in warning for part, warning in zip(words, result.report.warnings, strict=True))


def test_the_cameras_may_differ_in_size():
    larger = M2 * [[1.2], [1.2], [1]]
    file = kalibr(pinhole(M1, D1), pinhole(larger, D2, size=(300, 220), T_cn_cnm1=POSE))
    result = pdvision.stereo(FRAMES[0], frame(larger, D2, R, T, size=(300, 220)), file, max_disparity=47)
    assert (result.depth.shape, result.report.warnings) == ((HEIGHT, WIDTH), [])
    assert distance_error(result) < 0.007


@pytest.mark.parametrize(
    ("files", "views", "words"),
    [(ROS, "auto", ["views=rectified"]), (ROS, "rectified", []), ([KALIBR], "auto", ["assumes", "views=rectified"])],
)
def test_rectified_frames_are_not_rectified_again(files, views, words):
    result = pdvision.stereo(*RECTIFIED, *files, views=views, max_disparity=31)
    assert np.array_equal(result.rectified, RECTIFIED[0])
    assert distance_error(result) < 0.005
    assert result.report.views == "rectified"
    assert all(part in warning for part, warning in zip(words, result.report.warnings, strict=True))


def test_noisy_rectified_frames_are_known_as_such(random):
    noisy = (view + random.normal(0, 14, (HEIGHT, WIDTH, 1)) for view in RECTIFIED)
    assert pdvision.stereo(*noisy, *ROS, max_disparity=31, quality="fast").report.views == "rectified"


def test_a_calibration_that_has_drifted_does_not_make_raw_frames_pass_for_rectified():
    """These cameras' raw rows line up, but their disparities are 5 pixels too small."""
    cameras = {
        "M1": M1,
        "D1": 0 * D1,
        "M2": M1 + np.outer([5, 0, 0], [0, 0, 1]),
        "D2": 0 * D1,
        "T": T * [[1], [0], [0]],
    }
    frames = frame(M1, 0 * D1, np.eye(3), 0 * T), frame(cameras["M2"], 0 * D1, np.eye(3), cameras["T"])
    result = pdvision.stereo(*frames, cameras | {"R": [0.7 / 300, 0, 0]}, max_disparity=31)
    assert distance_error(result, np.eye(3)) < 0.02
    assert "views=raw or views=rectified" in result.report.warnings[0]


def test_views_overrules_the_rows_and_blank_frames_count_as_raw():
    report = pdvision.stereo(*RECTIFIED, *ROS, views="raw", max_disparity=31).report
    assert (report.views, "calibration" in report.warnings[0]) == ("raw", True)
    blank = np.full((HEIGHT, WIDTH), 99, np.uint8)
    assert pdvision.stereo(blank, blank, *ROS, max_disparity=3, quality="fast").report.views == "raw"


@pytest.mark.parametrize("bends", [np.array([[-0.05, 0.02, 0.01, -0.004]]), np.zeros((1, 4))])
def test_fisheye_frames_put_a_plane_at_its_true_depth(bends):
    cameras = (M1, bends, np.eye(3), 0 * T), (M2, bends, R, T)
    frames = [frame(*camera, cv2.fisheye.undistortPoints) for camera in cameras]
    for calibration in (
        kalibr(pinhole(M1, bends, "equidistant"), pinhole(M2, bends, "equidistant", T_cn_cnm1=POSE)),
        ros(M1, bends, R1, P1, model="equidistant") + ros(M2, bends, R2, P2, model="equidistant"),
    ):
        result = pdvision.stereo(*frames, calibration=calibration, max_disparity=31, min_confidence=0.8)
        assert result.report.warnings == []
        assert np.percentile(np.abs((result.points[:, :3] @ R1)[:, 2] / DISTANCE - 1), 75) < 0.01


def test_what_the_frame_does_not_show_is_black_and_has_no_depth():
    wide = dict(
        zip(("R1", "R2", "P1", "P2"), cv2.stereoRectify(M1, D1, M2, D2, (WIDTH, HEIGHT), R, T, alpha=1), strict=False)
    )
    result = pdvision.stereo(
        *(np.int32(view) + 1 for view in FRAMES), calibration=opencv(**RAW, **wide), max_disparity=31
    )
    unseen = ~result.rectified.any(2)
    assert 0.03 < unseen.mean() < 0.3
    assert np.isnan(result.depth[unseen]).all()
    assert not result.confidence[unseen].any()


@pytest.mark.parametrize(
    "calibration",
    [
        MIDDLEBURY,
        kitti(P0=projection(60, 0), P1=projection(60, -9), P2=projection(60, 0.06), P3=projection(62, -0.04)),
        kitti(P2=projection(60, 0.06), P3=projection(62, -0.04)),
        opencv(P1=projection(60, 0), P2=projection(62, -0.1)),
        opencv(
            **{"M1": projection(60, 0)[:, :3], "M2": projection(62, 0)[:, :3], "D1": 0 * D1, "D2": 0 * D1},
            R=np.eye(3),
            T=np.array([-0.1, 0, 0]),
        ),
    ],
    ids=["middlebury", "kitti", "its colour pair", "projections", "aligned cameras"],
)
def test_rectified_views_are_left_alone_and_their_points_project_back(calibration):
    result = pdvision.stereo(LEFT, RIGHT, calibration=calibration, max_disparity=15)
    assert np.array_equal(result.rectified, LEFT)
    assert result.depth == pytest.approx(50 / (result.disparity + 2))
    assert 500 * result.points[:, :2] / result.points[:, 2:3] + [60, 40] == pytest.approx(
        np.indices((120, 80)).T.reshape(-1, 2), abs=1e-3
    )
    assert np.array_equal(result.points[:, 3:], LEFT.reshape(-1, 3))


@pytest.mark.parametrize(
    ("options", "code", "field", "words"),
    [
        ({"calibration": MIDDLEBURY}, "shape_mismatch", "calibration", "120 x 80 pixels, and the views have 256 x 160"),
        ({"left": np.hstack(FRAMES), "right": np.hstack(FRAMES)}, "shape_mismatch", "calibration", "side-by-side"),
        ({"right": FRAMES[1][:100]}, "shape_mismatch", "calibration", "256 x 160 and 256 x 100"),
        ({"calibration": RAW, "right": FRAMES[1][:100]}, "shape_mismatch", "right", "one size"),
        ({"calibration": RAW | {"T": 0 * T}}, "invalid_calibration", "calibration", "no baseline"),
        ({"calibration": ROS[0], "second_calibration": ROS[0]}, "invalid_calibration", "calibration", "no baseline"),
        ({"calibration": RAW | {"T": T[::-1]}}, "invalid_calibration", "calibration", "one behind the other"),
        ({"calibration": RAW | {"R": [0, 1.5, 0]}}, "invalid_calibration", "calibration", "60 degrees"),
        ({"calibration": {"P1": P1, "P2": P2}, "views": "raw"}, "conflicting_options", "views", "only rectified"),
        ({"baseline": 1}, "conflicting_options", "baseline", "comes from calibration"),
        ({"cameras": "cam0"}, "invalid_option", "cameras", "2 values"),
        ({"calibration": None, "second_calibration": KALIBR}, "missing_field", "calibration", "second_calibration"),
        ({"calibration": None, "views": "raw"}, "missing_field", "calibration", "views=raw"),
        ({"calibration": None, "cameras": (0, 1)}, "missing_field", "calibration", "cameras"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_request_that_fits_no_rig_is_refused_with_its_cause(options, code, field, words):
    error = refusal(pdvision.stereo, **{"left": FRAMES[0], "right": FRAMES[1], "calibration": KALIBR} | options)
    assert (error.code, error.field) == (code, field)
    assert words in error.detail


def test_a_calibration_that_states_no_size_is_doubted_by_its_principal_point():
    result = pdvision.stereo(*FRAMES, calibration=opencv(P1=projection(60, 0), P2=projection(62, -0.1)))
    assert "another image size" in result.report.warnings[0]
    smaller = (cv2.resize(view, None, fx=0.8, fy=0.8) for view in FRAMES)
    assert "another image size" in pdvision.stereo(*smaller, calibration=RAW).report.warnings[0]


def test_ply_and_a_depth_png(client):
    files = {"left": saved(LEFT), "right": saved(RIGHT), "calibration": MIDDLEBURY}
    least = float(np.median(pdvision.stereo(**files, device="cpu").confidence))
    expected = pdvision.stereo(**files, min_confidence=least, device="cpu")

    def fetched(output, **more):
        return client.post("/v1/stereo", files=files, data={"output": output, "min_confidence": least, **more})

    header, body = fetched("points").content.split(b"end_header\n")
    assert f"binary_little_endian 1.0\nelement vertex {len(expected.points)}\n".encode() in header
    assert np.array_equal(np.frombuffer(body, "<f4,<f4,<f4,u1,u1,u1").tolist(), expected.points)
    picture = opened(fetched("depth", format="png").content)
    assert picture == pytest.approx(1000 * np.nan_to_num(expected.depth), abs=0.51)
    assert 0.3 < np.mean(picture == 0) < 0.7
    assert fetched("points", format="png").status_code == fetched("depth", format="ply").status_code == 422
    ratio = 65.535 / np.nanpercentile(expected.depth, 80)
    files["calibration"] = MIDDLEBURY.replace(b"0.1", b"%r" % float(0.1 * ratio))
    assert "are 0 in the PNG" in fetched("depth", format="png").headers["x-report"]
    files["calibration"] = MIDDLEBURY.replace(b"0.1", b"100")
    assert "past 65.535" in fetched("depth", format="png").json()["detail"]


@pytest.mark.parametrize("quality", ["best", "fast"])
@pytest.mark.parametrize("shift", [-60, 0, 150])
def test_auto_finds_both_ends(shift, quality):
    left, right = (np.array(Image.open(ROOT / f"samples/{side}.jpg"))[100:] for side in ("left", "right"))
    plain = pdvision.stereo(left, right, max_disparity=63, quality=quality)
    low, high = np.percentile(plain.disparity[:, 200:400], [1, 99]) + shift
    result = pdvision.stereo(left, np.roll(right, -shift, 1), max_disparity="auto", quality=quality)
    least, most = result.report.disparity_range
    assert any("swapped" in warning for warning in result.report.warnings) == (shift < 0)
    assert low - 30 < least <= low < high <= most < high + 30


def test_auto_says_when_nothing_matches():
    blank = np.zeros((40, 60))
    assert "find the range" in pdvision.stereo(blank, blank, max_disparity="auto").report.warnings[0]


def test_side_by_side():
    both, options = np.hstack([LEFT, RIGHT]), {"layout": "side-by-side", "max_disparity": 15}
    expected = pdvision.stereo(LEFT, RIGHT, max_disparity=15).disparity
    assert np.array_equal(pdvision.stereo(both, **options).disparity, expected)
    assert refusal(pdvision.stereo, both[:, 1:], **options).code == "invalid_shape"
    assert refusal(pdvision.stereo, both, RIGHT, **options).code == "conflicting_options"
    assert "side-by-side" in refusal(pdvision.stereo, both).detail


def test_two_folders_are_paired_by_name(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    views = {"l/1.png": 0, "r/1.PNG": 5, "l/left_2.png": 0, "r/right_2.png": 9, "l/0.png": 0, "r/3.png": 0}
    views |= {"l/imgL4.png": 0, "r/imgR4.png": 3, "both/bright_left.png": 0, "both/bright_right.png": 7}
    for name, shift in views.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(saved(VIEW[:, 200 + shift : 320 + shift]))
    assert main(["stereo", "l", "r", "--max-disparity", "15", "--format", "npy", "-o", "out"]) == 1
    found = {path.stem: round(np.median(np.load(path))) for path in (tmp_path / "out").iterdir()}
    assert found == {"1": 5, "left_2": 9, "imgL4": 3}
    complaints = capsys.readouterr().err
    assert "0.png" in complaints
    assert "3.png" in complaints
    assert main(["stereo", "both", "both", "--max-disparity", "auto", "--format", "png", "-o", "maps"]) == 0
    assert [round(np.median(opened(path.read_bytes())) / 256) for path in (tmp_path / "maps").iterdir()] == [7]
    assert main(["stereo", "l/1.png", "r", "-o", "r/1.PNG"]) == 1
    assert "overwrite" in capsys.readouterr().err
