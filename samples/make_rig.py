"""Makes the raw frames of a stereo rig with its Kalibr file, and the picture in docs/stereo.md."""

from typing import Any

import cv2
import numpy as np
import yaml
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

import pdvision
from make import BASELINE, HERE, RAYS, trace

FOLDER = HERE / "rig"
WIDTH, HEIGHT = 480, 320
INTRINSICS = [[392.4, 391.8, 243.1, 157.6], [394.0, 393.5, 236.5, 163.2]]  # fx, fy, cx, cy
DISTORTIONS = [[-0.283, 0.074, 0.0002, 0.0001], [-0.279, 0.071, -0.0001, 0.0003]]
ROTATIONS = [[4.0, 0.0, 0.0], [4.8, -0.6, 0.5]]  # From the scene's axes to each camera's, in degrees.
PANEL, GAP, CAPTION = (360, 240), 6, 26


def pose(camera: int) -> NDArray[Any]:
    """Return the 4 x 4 matrix from the scene's coordinates to the camera's."""
    rotation = cv2.Rodrigues(np.radians(ROTATIONS[camera]))[0]
    return np.block([[rotation, -rotation[:, :1] * camera * BASELINE], [0, 0, 0, 1]])


def raw_frame(camera: int) -> NDArray[np.uint8]:
    fx, fy, cx, cy = INTRINSICS[camera]
    pixels = (np.indices((WIDTH * RAYS, HEIGHT * RAYS)).T + 0.5) / RAYS - 0.5
    matrix = np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])
    ideal = cv2.undistortPoints(pixels.reshape(-1, 1, 2), matrix, np.array(DISTORTIONS[camera])).reshape(pixels.shape)
    rays = np.dstack([ideal, np.ones(ideal.shape[:2])]) @ pose(camera)[:3, :3]
    return trace(camera * BASELINE, rays / rays[..., 2:])


def camchain() -> str:
    cameras: dict[str, dict[str, Any]] = {}
    for camera in range(2):
        cameras[f"cam{camera}"] = {
            "camera_model": "pinhole",
            "intrinsics": INTRINSICS[camera],
            "distortion_model": "radtan",
            "distortion_coeffs": DISTORTIONS[camera],
            "resolution": [WIDTH, HEIGHT],
            "rostopic": f"/cam{camera}/image_raw",
        }
    cameras["cam1"]["T_cn_cnm1"] = (pose(1) @ np.linalg.inv(pose(0))).round(8).tolist()
    return yaml.safe_dump(cameras, default_flow_style=None)


def draw_picture() -> None:
    result = pdvision.stereo(FOLDER / "cam0.jpg", FOLDER / "cam1.jpg", FOLDER / "camchain.yaml", max_disparity="auto")
    panels = {
        "rectified": result.rectified,
        "preview (red is near)": result.preview,
        "confidence (white is sure)": np.uint8(255 * result.confidence),
    }
    sheet = Image.new("RGB", (len(panels) * (PANEL[0] + GAP) - GAP, CAPTION + PANEL[1]), "white")
    for column, (name, picture) in enumerate(panels.items()):
        x = column * (PANEL[0] + GAP)
        ImageDraw.Draw(sheet).text((x + PANEL[0] // 2, CAPTION // 2), name, "black", ImageFont.load_default(17), "mm")
        sheet.paste(Image.fromarray(picture).resize(PANEL), (x, CAPTION))
    sheet.save(HERE.parent / "docs/plots/stereo.jpg", quality=85)


def main() -> None:
    FOLDER.mkdir(exist_ok=True)
    for camera in range(2):
        Image.fromarray(raw_frame(camera)).save(FOLDER / f"cam{camera}.jpg", quality=88)
    (FOLDER / "camchain.yaml").write_text(camchain(), encoding="utf-8")
    draw_picture()


if __name__ == "__main__":
    main()
