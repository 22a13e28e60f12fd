import json
import os
import re
import signal
import subprocess
import sys

import httpx
import numpy as np
import pytest

import pdvision
from conftest import SAMPLE, when_ready
from pdvision.cli import main
from pdvision.files import write_atomically
from servers import eventually
from support import opened, saved


@pytest.fixture(autouse=True)
def photo(tmp_path, monkeypatch, grey):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "photos").mkdir()
    path = tmp_path / "photos/a.png"
    path.write_bytes(saved(grey))
    return path


def test_a_file_gives_what_python_gives(tmp_path, grey, capsys):
    assert main(["wrof", "photos/a.png", "--guide", "photos/a.png", "--weight", "0.2", "-o", "out.npy"]) == 0
    expected = pdvision.wrof(grey, guide=grey, weight=0.2)
    assert np.array_equal(np.load(tmp_path / "out.npy"), expected.image)
    assert json.loads(capsys.readouterr().out)["energy"] == expected.report.energy


def test_a_bad_file_does_not_stop_a_folder(tmp_path, grey, capsys):
    for name, content in {
        "0 broken.png": b"\x89PNG",
        "a.JPG": saved(grey, "JPEG"),
        "._a.png": b"",
        "x.txt": b"",
    }.items():
        (tmp_path / "photos" / name).write_bytes(content)
    assert main(["denoise", "photos", "-o", "clean"]) == 1
    assert sorted(path.name for path in (tmp_path / "clean").iterdir()) == ["a.JPG.png", "a.png.png"]
    (complaint,) = (line for line in capsys.readouterr().err.splitlines() if "warning:" not in line)
    assert "0 broken.png" in complaint


@pytest.mark.parametrize("out", ["photos/a.png", "photos", "link.png"])
def test_no_input_is_overwritten(out, photo, tmp_path, capsys):
    before = photo.read_bytes()
    (tmp_path / "link.png").symlink_to(photo)
    assert main(["rof", "photos/a.png", "-o", out]) == 1
    assert "overwrite" in capsys.readouterr().err
    assert photo.read_bytes() == before


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("rof missing.png -o out.png", "missing.png: No such file"),
        ("rof photos/a.png -o out.gif", ".png"),
        ("rof photos/a.png --weight -1 -o out.png", "weight"),
        ("rof photos/a.png --dtype float32 -o out.png", "PNG cannot hold"),
        ("rof photos -o out.png", "must be a folder"),
        ("rof photos/a.png --models nowhere -o out.png", "does not exist"),
    ],
)
def test_faults_are_one_line_and_leave_no_file(arguments, complaint, tmp_path, capsys):
    assert main(arguments.split()) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert complaint in line
    assert [path.name for path in tmp_path.iterdir()] == ["photos"]


def test_asking_for_cuda_never_falls_back(capsys):
    assert main(["serve", "--device", "cuda"]) == 1
    assert "CUDA does not work" in capsys.readouterr().err


def test_a_real_server_binds_to_loopback_and_needs_no_torch():
    without_torch = "import sys; sys.modules['torch'] = None; from pdvision.cli import main; main()"
    command = [sys.executable, "-c", without_torch, "serve", "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, stdout=subprocess.DEVNULL, text=True) as server:
        try:
            log = ""
            while not (address := re.search(r"http://\S+", log)):
                log += next(server.stderr)
            assert address[0].startswith("http://127.0.0.1:")
            assert re.search("Device: (cpu|cuda)", log)
            with httpx.Client(base_url=address[0], timeout=120, trust_env=False) as client:
                answer = when_ready(client).post(
                    "/v1/rof", files={"image": SAMPLE.read_bytes()}, data={"method": "network"}
                )
            assert opened(answer.content).shape == (300, 451, 3)
        finally:
            server.terminate()


def test_several_outputs_go_to_their_own_files(tmp_path, grey, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in.png").write_bytes(saved(grey))
    both = ["denoise", "in.png", "--sigma", "0.05", "--output", "image", "--output", "noise"]
    assert main([*both, "-o", "a.jpg", "-o", "b.npy"]) == main([*both, "-o", "c.tif"]) == main([*both, "-o", "d/"]) == 0
    written = {str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*.*") if path.parent.name != "photos"}
    assert written == {"in.png", "a.jpg", "b.npy", "c-image.tif", "c-noise.tif", "d/in-image.png", "d/in-noise.tiff"}
    assert np.abs(grey - 255 * np.load("b.npy") - opened((tmp_path / "d/in-image.png").read_bytes())).max() < 0.51
    assert main([*both, "-o", "e.tif", "-o", "e.tif"]) == 1


def endless_run(tmp_path, *wrapper):
    words = "rof photos/a.png -o out.png --tolerance 0 --max-iterations 1000000000 --device cpu"
    process = subprocess.Popen([*wrapper, sys.executable, "-m", "pdvision", *words.split()], stdout=subprocess.DEVNULL)
    eventually(lambda: list(tmp_path.glob(".*.partial")))
    return process


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_leaves_no_part_of_a_file(number, tmp_path):
    with endless_run(tmp_path, "env", "--default-signal") as process:
        process.send_signal(number)
    assert (process.returncode, os.listdir(tmp_path)) == (128 + number, ["photos"])


def test_under_nohup_a_hangup_is_ignored(tmp_path):
    with endless_run(tmp_path, "nohup") as process:
        process.send_signal(signal.SIGHUP)
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(0.5)
        process.terminate()
    assert process.returncode == 128 + signal.SIGTERM


@pytest.mark.parametrize(
    ("arguments", "existing"),
    [
        ("rof b.jpg -o photos/", "photos/b.png"),
        ("denoise b.jpg --sigma 0.05 --output image --output noise -o photos/c.tif", "photos/c-noise.tif"),
    ],
)
def test_a_file_whose_name_was_not_typed_is_replaced_only_on_request(arguments, existing, tmp_path, grey, capsys):
    (tmp_path / "b.jpg").write_bytes(saved(grey, "JPEG"))
    (tmp_path / existing).write_bytes(b"another picture")
    assert main(arguments.split()) == 1
    assert f"{existing} exists" in capsys.readouterr().err
    assert (tmp_path / existing).read_bytes() == b"another picture"
    assert len(os.listdir(tmp_path / "photos")) == 2
    assert main([*arguments.split(), "--overwrite"]) == 0
    assert opened((tmp_path / existing).read_bytes()).shape == grey.shape


def test_overwrite_still_spares_the_inputs(photo):
    before = photo.read_bytes()
    assert main(["rof", "photos", "-o", "photos", "--overwrite"]) == 1
    assert photo.read_bytes() == before


def test_a_file_that_appears_during_the_work_is_kept(tmp_path):
    with pytest.raises(FileExistsError), write_atomically(tmp_path / "out", overwrite=False):
        (tmp_path / "out").write_text("theirs")
    assert (tmp_path / "out").read_text() == "theirs"


@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_a_replaced_file_keeps_its_mode_and_its_link(mode, tmp_path, grey):
    target = tmp_path / "target.png"
    target.touch()
    target.chmod(mode)
    (tmp_path / "out.png").symlink_to(target)
    assert main(["rof", "photos/a.png", "-o", "out.png"]) == 0
    assert (target.stat().st_mode & 0o777, opened(target.read_bytes()).shape) == (mode, grey.shape)


def test_a_negative_number_with_an_exponent_is_a_value(tmp_path):
    np.save(source := tmp_path / "in.npy", np.float32([[1, -3.4e38, 1]]))
    assert main(["inpaint", str(source), "--nodata", "-3.4e38", "-o", str(tmp_path / "out.npy")]) == 0
    assert np.load(tmp_path / "out.npy").tolist() == [[1, 1, 1]]
