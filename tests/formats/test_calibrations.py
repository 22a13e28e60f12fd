"""Every calibration format gives the rig that was written into it, however the file was saved."""

import datetime
import io
import json
import re

import cv2
import numpy as np
import pytest
import yaml

import calibration_files as write
from calibration_files import (
    BOM,
    D1,
    D2,
    EUROC,
    FROM_IMU,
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
    pinhole,
)
from pdvision.formats.calibrations import Wanted, read_rig
from pdvision.limits import Limits
from pdvision.pipeline.sources import read_text
from support import refusal

SPACE = HEIGHT, WIDTH
VGA = 376, 672
ZED = write.zed({"HD": (M1 * [[2], [2], [1]], M2 * [[2], [2], [1]]), "FHD": (M2, M1), "VGA": (M1, M2)})
INTRINSICS, EXTRINSICS = write.opencv(M1=M1, D1=D1, M2=M2, D2=D2), write.opencv(R=R, T=T)
MAPS = {"map_x": np.zeros((480, 640), np.float32)}


def read(*files, space=SPACE, **wanted):
    fields = zip(("calibration", "second_calibration"), files, strict=False)
    return read_rig({name: read_text(file, name, "text", Limits()) for name, file in fields}, Wanted(space, **wanted))


def assert_cameras(rig):
    for camera, matrix, distortion in zip(rig.cameras, (M1, M2), (D1, D2), strict=True):
        assert camera.matrix == pytest.approx(matrix)
        assert np.trim_zeros(camera.distortion, "b") == pytest.approx(np.trim_zeros(distortion[0], "b"))
        assert not camera.fisheye
    assert rig.warnings == ()


def message(*matrices):
    """A CameraInfo, as `ros2 topic echo` prints it."""
    fields = {"header": {"frame_id": "eye"}, "height": HEIGHT, "width": WIDTH, "distortion_model": "plumb_bob"}
    fields |= {name: values.ravel().tolist() for name, values in zip("kdrp", matrices, strict=True)}
    return yaml.safe_dump(fields, sort_keys=False).encode() + b"---\n"


POSED = {
    "kalibr": [KALIBR],
    "kalibr, IMU": [write.kalibr(pinhole(M1, D1, T_cam_imu=FROM_IMU), pinhole(M2, D2, T_cam_imu=POSE @ FROM_IMU))],
    "openvins": [
        b"%YAML:1.0 # a comment\n"
        + write.kalibr(pinhole(M1, D1, T_imu_cam=np.linalg.inv(FROM_IMU)), pinhole(M2, D2, T_cam_imu=POSE @ FROM_IMU))
    ],
    "kalibr, loaded": [yaml.safe_load(KALIBR)],
    "euroc": EUROC,
    "euroc, joined": [EUROC[0].rstrip() + EUROC[1]],
    "euroc, joined with headers": [b"".join(b"%YAML:1.0\n" + file.rstrip() for file in EUROC)],
    "zed": [ZED],
    "opencv": [INTRINSICS, EXTRINSICS],
    "opencv, extrinsics first": [EXTRINSICS, INTRINSICS],
    "opencv, renamed": [
        write.opencv(cameraMatrixL=M1, distCoeffsL=D1, cameraMatrixR=M2, distCoeffsR=D2, R=cv2.Rodrigues(R)[0], T=T)
    ],
    "opencv, from 0": [
        BOM + write.opencv(K0=M1, D0=D1, K1=M2, D1=D2, width=9, height=6) + BOM + write.opencv(Rot=R, Trns=T)
    ],
    "opencv, with a ROS camera": [
        write.opencv(**RAW, camera_matrix=M2, distortion_coefficients=D2, projection_matrix=P2)
    ],
    "xml": [
        write.opencv(".xml", M1=M1, D1=D1, M2=M2, D2=D2)
        + BOM
        + write.opencv(".xml", R=R, T=T, imageSize=(WIDTH, HEIGHT))
    ],
    "xml and npz": [write.opencv(".xml", M1=M1, D1=D1, M2=M2, D2=D2), write.npz(R=R, T=T)],
    "json": [json.dumps({name: values.tolist() for name, values in RAW.items()}).encode()],
    "namesakes": [{"P3": P1, "rect1": [0, 0, 9, 9], "day": datetime.date.min, "P1": P1, "P2": P2, "k0": 1} | RAW],
    "npz": [write.npz(mtx_l=M1, dist_l=D1, mtx_r=M2, dist_r=D2, R=R, T=T, notes={"a": 1}, **MAPS)],
    "npz, compressed": [write.npz(np.savez_compressed, **RAW, **MAPS)],
    "npz, loaded": [np.load(io.BytesIO(write.npz(**RAW, **MAPS)))],
}


@pytest.mark.parametrize("name", POSED)
def test_a_file_gives_its_cameras_and_their_pose(name):
    rig = read(*POSED[name], space=VGA if name == "zed" else SPACE)
    assert_cameras(rig)
    assert rig.pose == pytest.approx(POSE)
    assert rig.unit == ("m" if name.startswith(("kalibr", "openvins", "euroc", "zed")) else None)


RECTIFYING = {
    "ros": ROS,
    "ros, joined": [ROS[0].rstrip() + ROS[1]],
    "ros messages": [3 * message(M1, D1, R1, P1), 2 * message(M2, D2, R2, P2)],
    "opencv": [INTRINSICS, write.opencv(R=R, T=T, R1=R1, R2=R2, P1=P1, P2=P2)],
    "renamed": [{"CM1": M1, "dist1": D1, "CM2": M2, "dist2": D2, "RL": R1, "RR": R2, "PL": P1, "PR": P2}],
    "kitti": [write.raw_kitti((240, 150))],
}


@pytest.mark.parametrize("name", RECTIFYING)
def test_a_file_gives_its_own_rectification(name):
    rig = read(*RECTIFYING[name])
    assert_cameras(rig)
    assert np.array(rig.rectification.rotations) == pytest.approx(np.array([R1, R2]), abs=1e-6)
    assert np.array(rig.rectification.projections) == pytest.approx(np.array([P1, P2]))


@pytest.mark.parametrize(
    "resaved",
    [
        lambda text: BOM + text.replace(b"\n", b"\r\n"),
        lambda text: text.replace(b"\n", b"\r"),
        lambda text: b"\n\n" + text.replace(b"\n", b"  \n").rstrip(),
        lambda text: text.replace(b"\n  ", b"\n\t"),
        lambda text: text + "\n# at 21 °C\n".encode("cp1252"),
        lambda text: text.replace(b" ", "\N{NO-BREAK SPACE}".encode()).replace(b"-0.", "\N{MINUS SIGN}0.".encode()),
        lambda text: re.sub(rb"=(.*)", rb' = "\1"', text) if b"[STEREO]" in text else text.replace(b"=", b" = "),
    ],
    ids=["windows", "cr", "blanks", "tabs", "a comment", "from a web page", "spaced"],
)
@pytest.mark.parametrize(
    "files",
    [[KALIBR], EUROC, ROS, [ZED], [MIDDLEBURY], [INTRINSICS, EXTRINSICS]],
    ids=["kalibr", "euroc", "ros", "zed", "middlebury", "opencv"],
)
def test_a_file_that_was_saved_again_reads_the_same(files, resaved):
    assert repr(read(*map(resaved, files), space=VGA)) == repr(read(*files, space=VGA))


def test_two_cameras_of_a_longer_chain():
    third = np.block([[cv2.Rodrigues(np.array([0, 0.3, 0.1]))[0], np.array([[0.4], [0.1], [0]])], [0, 0, 0, 1]])
    odd_one = pinhole(M1, [], size=(640, 400), T_cn_cnm1=third) | {"camera_model": "ds"}
    chain = [pinhole(M2, D2, size=(640, 400)), pinhole(M1, D1, T_cn_cnm1=FROM_IMU), odd_one]
    file = write.kalibr(*chain, pinhole(M2, D2, T_cn_cnm1=POSE @ np.linalg.inv(third)))
    for cameras in (None, (1, 3), ("cam1", '"cam3"'), ("/eye1", "3")):  # Only those two have the frames' size.
        rig = read(file, cameras=cameras)
        assert_cameras(rig)
        assert rig.pose == pytest.approx(POSE)
    assert read(file, cameras=(3, 1)).pose == pytest.approx(np.linalg.inv(POSE))
    assert "cameras=cam0,cam1" in read(file, space=(80, 128)).warnings[0]
    assert "cam0, cam1, cam2, cam3" in refusal(read, file, cameras=(1, 4)).detail
    assert "twice" in refusal(read, file, cameras=(1, "cam1")).detail
    assert "camera_model in cam2 is ds" in refusal(read, file, cameras=(1, 2)).detail
    assert refusal(read, RAW, cameras=(0, 1)).field == "cameras"


def test_kittis_cameras_follow_the_frames_colour_unless_they_are_named():
    file = write.kitti(**{f"P{number}": write.projection(60 + number, -number) for number in range(4)})

    def numbers(**wanted):
        return [projection[0, 2] - 60 for projection in read(file, **wanted).rectification.projections]

    assert [numbers(), numbers(colour=True), numbers(cameras=("P2", "image_03"))] == [[0, 1], [2, 3], [2, 3]]


def test_a_zeds_section_follows_the_frames_size():
    hd, shrunk = read(ZED, space=(720, 1280)), read(ZED, space=(360, 640))
    assert hd.cameras[0].matrix[0, 0] == shrunk.cameras[0].matrix[0, 0] == 600
    assert (hd.warnings, "resolution HD" in shrunk.warnings[0]) == ((), True)
    assert read(ZED, space=(1080, 1920)).cameras[0].matrix == pytest.approx(M2)
    assert "no RZ_VGA" in refusal(read, ZED.replace(b"RZ_VGA", b"RZ_"), space=VGA).detail
    assert "layout=side-by-side" in refusal(read, ZED, space=(376, 1344)).detail
    assert "1280 x 720 (HD)" in refusal(read, ZED, space=(450, 800)).detail
    assert read(write.zed({"FHD": (M1, M2)}), space=(450, 800)).cameras[0].space == (1080, 1920)


def test_a_zeds_lens_is_known_by_its_coefficients():
    rational = dict(zip(("k1", "k2", "k3", "k4", "k5", "k6", "p1", "p2"), range(1, 9), strict=True))
    fisheye = {"k1": 1, "k2": 2, "k3": 3, "k4": 4}
    left, right = read(write.zed({"VGA": (M1, M2)}, LEFT_DISTO=rational, RIGHT_DISTO=fisheye), space=VGA).cameras
    assert (left.distortion.tolist(), left.fisheye) == ([1, 2, 7, 8, 3, 4, 5, 6], False)
    assert (right.distortion.tolist(), right.fisheye) == ([1, 2, 3, 4], True)


def test_an_empty_distortion_is_none():
    empty = np.zeros((1, 0))
    without = write.kalibr(pinhole(M1, [], "none"), pinhole(M2, [], "none", T_cn_cnm1=POSE))
    for rig in (read(write.ros(M1, empty, R1, P1, model='""'), write.ros(M2, empty, R2, P2)), read(without)):
        assert [camera.distortion.tolist() for camera in rig.cameras] == [[0] * 4] * 2


def test_a_size_that_was_saved_as_an_arrays_shape_is_turned_round():
    for size in (SPACE, SPACE[::-1]):
        assert read(write.npz(**RAW, image_size=size)).cameras[0].space == SPACE
    assert read(write.npz(**RAW, image_size=SPACE[::-1]), space=SPACE[::-1]).cameras[0].space == SPACE


def test_four_coefficients_without_a_model_may_be_a_fisheyes():
    four = RAW | {"D1": D1[0, :4], "D2": D2[0, :4]}
    assert "fisheye" in read(four).warnings[0]
    rig = read(write.npz(**four, distortion_model="fisheye"))
    assert (rig.cameras[0].fisheye, rig.warnings) == (True, ())


@pytest.mark.parametrize(
    ("file", "code", "words"),
    [
        (INTRINSICS, "invalid_calibration", "no R. Rename"),
        (write.opencv(R=R, T=T, R1=R1, R2=R2, P1=P1, P2=P2), "invalid_calibration", "M1 and M2"),
        (RAW | {"M2": M2.T}, "invalid_calibration", "M2 is no camera matrix"),
        (RAW | {"R": 2 * R}, "invalid_calibration", "no rotation"),
        (RAW | {"R": R * [1, 1, -1]}, "invalid_calibration", "no rotation"),
        (RAW | {"D1": D1 * np.nan}, "invalid_calibration", "finite"),
        (RAW | {"distortion_model": "equidistant"}, "invalid_calibration", "D1 must be 4"),
        (RAW | {"xi1": 1.2, "xi2": 1.2}, "invalid_calibration", "omnidirectional"),
        (ROS[0], "invalid_calibration", "one camera"),
        (EUROC[0], "invalid_calibration", "second_calibration"),
        (b"".join(ROS).replace(b"plumb_bob", b"double_sphere"), "invalid_calibration", "double_sphere, a lens model"),
        (KALIBR.replace(b"radtan", b"fov"), "invalid_calibration", "in cam0 is fov, a lens model"),
        (KALIBR.replace(b"radtan", b"<b>"), "invalid_calibration", "in cam0 is a lens model"),
        (KALIBR.replace(b"300.0", b"300,5"), "invalid_calibration", "point for decimals"),
        (write.kalibr(pinhole(M1, D1), pinhole(M2, D2)), "invalid_calibration", "cam1 has no T_cn_cnm1"),
        (write.kalibr(pinhole(M1, D1), pinhole(M2, D2, T_cn_cnm1=POSE.T)), "invalid_calibration", "is no pose"),
        (write.zed({"VGA": (M1, M2)}).replace(b"Baseline", b"Base"), "invalid_calibration", "no Baseline in STEREO"),
        (KALIBR.replace(b"  resolution", b"\tresolution"), "unreadable_file", "with tabs"),
        (b"[STEREO]\nBaseline 120", "unreadable_file", "line 2"),
        (b"Camera.fx: 458.6", "invalid_calibration", "format is unknown"),
        (b"some notes", "invalid_calibration", "format is unknown"),
        (write.npz(**MAPS), "invalid_calibration", "format is unknown"),
        (write.npz(**RAW)[:900], "unreadable_file", ".npz file is truncated"),
        (write.opencv(".xml", **RAW)[:200], "unreadable_file", "XML is damaged"),
        (b'<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>', "unreadable_file", "XML is damaged"),
        (b"a: " + b"[" * 900, "unreadable_file", "damaged"),
        (KALIBR.decode().encode("utf-16"), "unreadable_file", "UTF-8"),
        (KALIBR * 1000, "too_large", "200,000 bytes"),
        (b"", "invalid_shape", "empty"),
        (KALIBR.decode(), "unsupported_type", "as bytes"),
        (list(ROS), "unsupported_type", "as second_calibration"),
        (np.eye(3), "unsupported_type", "text file"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_bad_calibration_is_refused_with_its_cause(file, code, words):
    error = refusal(read, file)
    assert (error.code, error.field) == (code, "calibration")
    assert words in error.detail


def test_the_file_that_is_damaged_is_named():
    assert refusal(read, INTRINSICS, EXTRINSICS[:-20]).field == "second_calibration"
