"""From raw frames and a calibration file to depth and points."""

import datetime
import json

import cv2
import numpy as np
import pytest
from PIL import Image

import pdvision
from conftest import ROOT, SAMPLE
from pdvision.cli import main
from support import opened, refusal, saved

WIDTH, HEIGHT, DISTANCE, BOM = 256, 160, 2.0, b"\xef\xbb\xbf"
M1, M2 = np.array([[[300, 0, 131], [0, 302, 77], [0, 0, 1]], [[306, 0, 124], [0, 305, 83], [0, 0, 1.0]]])
D1, D2 = np.array([[[-0.25, 0.08, 0.001, -0.002, 0]], [[-0.2, 0.05, 0, 0.001, 0]]])
R, T = cv2.Rodrigues(np.radians([1.2, -1.2, 1.05]))[0], np.array([[-0.12], [0.002], [0.003]])  # 2 degrees in all
RAW = {"M1": M1, "D1": D1, "M2": M2, "D2": D2, "R": R, "T": T}
R1, R2, P1, P2 = cv2.stereoRectify(M1, D1, M2, D2, (WIDTH, HEIGHT), R, T, alpha=0)[:4]


def frame(matrix, distortion, rotation, shift, undistort=cv2.undistortPoints):
    """Of a poster that lies across the left camera's axis."""
    pixels = np.indices((WIDTH, HEIGHT), float).T.reshape(-1, 1, 2)
    rays = np.c_[undistort(pixels, matrix, distortion)[:, 0], np.ones(len(pixels))] @ rotation
    origin = -rotation.T @ shift[:, 0]
    hits = origin + rays * (DISTANCE - origin[2]) / rays[:, 2:]
    places = np.float32(hits[:, :2] * 170 + [215, 150]).reshape(HEIGHT, WIDTH, 2)
    return cv2.remap(np.array(Image.open(SAMPLE)), places, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)


FRAMES = frame(M1, D1, np.eye(3), 0 * T), frame(M2, D2, R, T)
VIEW = np.array(Image.open(ROOT / "samples/left.jpg"))[120:200]
LEFT, RIGHT = VIEW[:, 200:320], VIEW[:, 208:328]
MIDDLEBURY = (
    b"cam0=[500 0 60; 0 500 40; 0 0 1]\ncam1=[500 0 62; 0 500 40; 0 0 1]\ndoffs=2\nbaseline=0.1\nwidth=120\nheight=80"
)


def opencv(suffix=".yml", **entries):
    storage = cv2.FileStorage(suffix, cv2.FILE_STORAGE_WRITE | cv2.FILE_STORAGE_MEMORY)
    for name, value in entries.items():
        storage.write(name, value)
    return storage.releaseAndGetString().encode()


def ros(*matrices, model="plumb_bob"):
    names = ("camera_matrix", "distortion_coefficients", "rectification_matrix", "projection_matrix")
    blocks = (
        f"{name}:\n  rows: {len(values)}\n  cols: {values.shape[1]}\n  data: {values.ravel().tolist()}\n"
        for name, values in zip(names, matrices, strict=True)
    )
    return f"image_width: {WIDTH}\nimage_height: {HEIGHT}\ndistortion_model: {model}\n{''.join(blocks)}".encode()


def kitti(**entries):
    lines = (f"{name}: {' '.join(f'{value:e}' for value in np.ravel(values))}" for name, values in entries.items())
    return "\n".join(["calib_time: 09-Jan-2012 13:57:47", *lines]).encode()


def projection(centre, shift):
    return np.array([[500, 0, centre, 500 * shift], [0, 500, 40, 0], [0, 0, 1, 0.0]])


def raw_kitti(rectified_size):
    entries = {}
    for camera, parts in {2: (M1, D1, R1, P1), 3: (M2, D2, R2, P2)}.items():
        names = (f"{name}_0{camera}" for name in ("K", "D", "R_rect", "P_rect", "S", "S_rect"))
        entries |= zip(names, (*parts, (WIDTH, HEIGHT), rectified_size), strict=True)
    return kitti(**entries)


@pytest.mark.parametrize(
    "calibration",
    [
        opencv(**RAW, image_width=WIDTH, image_height=HEIGHT),
        opencv(M1=M1, D1=D1, M2=M2, D2=D2) + opencv(R=R, T=T, R1=R1, R2=R2, P1=P1, P2=P2),
        opencv(cameraMatrixL=M1, distCoeffsL=D1, cameraMatrixR=M2, distCoeffsR=D2, R=cv2.Rodrigues(R)[0], T=T),
        BOM + opencv(**RAW, camera_matrix=M2, projection_matrix=P2).replace(b"\n", b"\r\n"),
        json.dumps({name: values.tolist() for name, values in RAW.items()}).encode(),
        raw_kitti((240, 150)),
        BOM + opencv(K0=M1, D0=D1, K1=M2, D1=D2, width=9, height=6) + BOM + opencv(Rot=R, Trns=T),
        {"P3": P1, "rect1": [0, 0, 9, 9], "day": datetime.date.min, "P1": P1, "P2": P2, "k0": 1} | RAW,
        {"CM1": M1, "dist1": D1, "CM2": M2, "dist2": D2, "RL": R1, "RR": R2, "PL": P1, "PR": P2},
        opencv(".xml", M1=M1, D1=D1, M2=M2, D2=D2) + BOM + opencv(".xml", R=R, T=T, imageSize=(WIDTH, HEIGHT)),
        ros(M1, D1, R1, P1).rstrip() + ros(M2, D2, R2, P2),
    ],
    ids=["opencv", "joined", "renamed", "windows", "json", "kitti", "from 0", "namesakes", "mapping", "xml", "ros"],
)
def test_raw_frames_put_a_plane_at_its_true_depth(calibration):
    result = pdvision.stereo(*FRAMES, calibration=calibration, max_disparity="auto", min_confidence=0.8)
    assert result.report.warnings == []
    assert len(result.points) == np.isfinite(result.depth).sum() > 0.8 * result.depth.size
    along_the_raw_axis = (result.points[:, :3] @ R1)[:, 2]
    assert np.median(np.abs(along_the_raw_axis / DISTANCE - 1)) < 0.005
    maps = cv2.initUndistortRectifyMap(M1, D1, R1, P1, result.depth.shape[::-1], cv2.CV_32FC1)
    assert np.abs(result.rectified - cv2.remap(FRAMES[0], *maps, cv2.INTER_LINEAR).astype(int)).mean() < 2


@pytest.mark.parametrize("bends", [np.array([[-0.05, 0.02, 0.01, -0.004]]), np.zeros((1, 4))])
def test_fisheye_frames_put_a_plane_at_its_true_depth(bends):
    cameras = (M1, bends, np.eye(3), 0 * T), (M2, bends, R, T)
    frames = [frame(*camera, cv2.fisheye.undistortPoints) for camera in cameras]
    for calibration in (
        opencv(**RAW | {"D1": bends, "D2": bends}, distortion_model="fisheye"),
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
    ("calibration", "code", "words"),
    [
        (MIDDLEBURY, "shape_mismatch", "120 x 80 pixels, and the views have 256 x 160"),
        (opencv(M1=M1, D1=D1, M2=M2, D2=D2), "invalid_calibration", "no R"),
        (opencv(R=R, T=T, R1=R1, R2=R2, P1=P1, P2=P2), "invalid_calibration", "M1 and M2"),
        (opencv(**RAW).decode(), "unsupported_type", "as bytes"),
        (opencv(**RAW | {"T": -T}), "invalid_calibration", "left camera first"),
        (opencv(**RAW | {"T": T[[1, 0, 2]]}), "invalid_calibration", "vertical"),
        (opencv(**RAW | {"T": 0 * T}), "invalid_calibration", "side by side"),
        (opencv(**RAW | {"M2": M2.T}), "invalid_calibration", "no camera matrix"),
        (opencv(**RAW | {"R": 2 * R}), "invalid_calibration", "no rotation"),
        (opencv(**RAW | {"D1": D1 * np.nan}), "invalid_calibration", "finite"),
        (opencv(**RAW, distortion_model="equidistant"), "invalid_calibration", "D1 must be 4"),
        (ros(M1, D1, R1, P1), "invalid_calibration", "join"),
        (ros(M2, D2, R2, P2) + ros(M1, D1, R1, P1), "invalid_calibration", "left camera first"),
        (opencv(".xml", **RAW)[:200], "unreadable_file", "XML is damaged"),
        (b'<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>', "unreadable_file", "XML is damaged"),
        (b"", "invalid_shape", "empty"),
        (b"some notes", "invalid_calibration", "no camera"),
        (b"a: " + b"[" * 900, "unreadable_file", "damaged"),
        (saved(LEFT), "unreadable_file", "UTF-8"),
        (np.eye(3), "unsupported_type", "text file"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_bad_calibration_is_refused_with_its_cause(calibration, code, words):
    error = refusal(pdvision.stereo, *FRAMES, calibration=calibration)
    assert (error.code, error.field) == (code, "calibration")
    assert words in error.detail


def test_a_calibration_that_states_no_size_is_doubted_by_its_principal_point():
    result = pdvision.stereo(*FRAMES, calibration=opencv(P1=projection(60, 0), P2=projection(62, -0.1)))
    assert "another image size" in result.report.warnings[0]
    smaller = (cv2.resize(view, None, fx=0.8, fy=0.8) for view in FRAMES)
    assert "another image size" in pdvision.stereo(*smaller, calibration=RAW).report.warnings[0]
    assert "fisheye" in pdvision.stereo(*FRAMES, calibration=RAW | {"D1": D1[0, :4]}).report.warnings[0]
    assert refusal(pdvision.stereo, LEFT, RIGHT, MIDDLEBURY, baseline=1).code == "conflicting_options"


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
