"""One stereo rig, and writers of its calibration as each tool saves it."""

import io

import cv2
import numpy as np
import yaml

WIDTH, HEIGHT, BOM = 256, 160, b"\xef\xbb\xbf"
M1, M2 = np.array([[[300, 0, 131], [0, 302, 77], [0, 0, 1]], [[306, 0, 124], [0, 305, 83], [0, 0, 1.0]]])
D1, D2 = np.array([[[-0.25, 0.08, 0.001, -0.002, 0]], [[-0.2, 0.05, 0, 0.001, 0]]])
R, T = cv2.Rodrigues(np.radians([1.2, -1.2, 1.05]))[0], np.array([[-0.12], [0.002], [0.003]])  # 2 degrees in all
RAW = {"M1": M1, "D1": D1, "M2": M2, "D2": D2, "R": R, "T": T}
R1, R2, P1, P2 = cv2.stereoRectify(M1, D1, M2, D2, (WIDTH, HEIGHT), R, T, alpha=0)[:4]
POSE = np.block([[R, T], [0, 0, 0, 1]])  # from the first camera's coordinates to the second's
# From the coordinates of an IMU, which looks another way, to the first camera's.
FROM_IMU = np.block([[cv2.Rodrigues(np.array([1.2, -1.1, 1.3]))[0], np.array([[0.05], [-0.02], [0.3]])], [0, 0, 0, 1]])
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


def npz(save=np.savez, **arrays):
    save(stream := io.BytesIO(), **arrays)
    return stream.getvalue()


def pinhole(matrix, distortion, model="radtan", size=(WIDTH, HEIGHT), **poses):
    """A camera's section in Kalibr's file."""
    return {
        "camera_model": "pinhole",
        "intrinsics": matrix[[0, 1, 0, 1], [0, 1, 2, 2]].tolist(),
        "distortion_model": model,
        "distortion_coeffs": np.ravel(distortion)[:4].tolist(),
        "resolution": list(size),
    } | {name: pose.tolist() for name, pose in poses.items()}


def kalibr(*cameras):
    sections = {f"cam{number}": each | {"rostopic": f"/eye{number}"} for number, each in enumerate(cameras)}
    return yaml.safe_dump(sections, default_flow_style=None).encode()


def euroc(matrix, distortion, to_body):
    sensor = {"sensor_type": "camera", "T_BS": {"cols": 4, "rows": 4, "data": to_body.ravel().tolist()}}
    sensor |= pinhole(matrix, distortion, "radial-tangential")
    sensor["distortion_coefficients"] = sensor.pop("distortion_coeffs")
    return (
        b"# General sensor definitions.\n" + yaml.safe_dump(sensor, default_flow_style=None, sort_keys=False).encode()
    )


def zed(resolutions, **more_sections):
    """`resolutions` has the two cameras' matrices for each resolution's name."""
    sections = {"STEREO": dict(zip(("Baseline", "TY", "TZ"), T[:, 0] * [-1000, 1000, 1000], strict=True))}
    for name, matrices in resolutions.items():
        sections["STEREO"] |= zip((f"RX_{name}", f"CV_{name}", f"RZ_{name}"), cv2.Rodrigues(R)[0][:, 0], strict=True)
        for side, matrix, distortion in zip(("LEFT", "RIGHT"), matrices, (D1, D2), strict=True):
            values = [*matrix[[0, 1, 0, 1], [0, 1, 2, 2]], *distortion[0, :4]]
            sections[f"{side}_CAM_{name}"] = dict(
                zip(("fx", "fy", "cx", "cy", "k1", "k2", "p1", "p2"), values, strict=True)
            )
    lines = []
    for name, section in (sections | more_sections).items():
        lines += [f"[{name}]", *(f"{key}={value}" for key, value in section.items()), ""]
    return "\n".join(lines).encode()


KALIBR = kalibr(pinhole(M1, D1), pinhole(M2, D2, T_cn_cnm1=POSE))
EUROC = euroc(M1, D1, np.linalg.inv(FROM_IMU)), euroc(M2, D2, np.linalg.inv(POSE @ FROM_IMU))
ROS = ros(M1, D1, R1, P1), ros(M2, D2, R2, P2)
