"""Every command sees the same pixels of a picture, and the frames that a player shows."""

import shutil
import struct
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
import pandas as pd
import pytest
import torch
from detectron2.data.detection_utils import read_image as detectron2_read
from PIL import Image, ImageFile
from support import cornercase, edited, objects_file, train_net, using, write_video

import cornercase_d2
from cornercase_d2.data.scenes import draw_scene

PIXELS = draw_scene(np.random.default_rng(0))[0]
GREY = np.asarray(Image.fromarray(PIXELS).convert("L"))
ORIENTATION = 274


def turned(orientation):
    exif = Image.Exif()
    exif[ORIENTATION] = orientation
    return exif


def test_odd_pictures_give_the_pixels_of_clean_ones(tmp_path):
    image = Image.fromarray(PIXELS)
    image.rotate(90, expand=True).save(tmp_path / "turned.png", exif=turned(6))
    image.rotate(90, expand=True).save(tmp_path / "turned.tif", tiffinfo={ORIENTATION: 6})
    image.convert("CMYK").save(tmp_path / "cmyk.tif")
    image.convert("RGBA").save(tmp_path / "alpha.png")
    for name in "turned.png", "turned.tif", "cmyk.tif", "alpha.png":
        np.testing.assert_array_equal(cornercase_d2.read_image(tmp_path / name), PIXELS, name)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_jpeg_is_read_as_detectron2_reads_it(tmp_path, orientation):
    Image.fromarray(PIXELS).save(path := str(tmp_path / "a.jpg"), exif=turned(orientation))
    np.testing.assert_array_equal(cornercase_d2.read_image(path), detectron2_read(path, "RGB"))


@pytest.mark.parametrize(
    "name", ["grey.png", "grey.tif", "grey.pgm", "rgb.png", "rgb.tif", "rgb.ppm"]
)
def test_deep_pictures(tmp_path, name):
    values, path = GREY if "grey" in name else PIXELS[:, :, ::-1], str(tmp_path / name)
    expected = np.dstack([GREY] * 3) if "grey" in name else PIXELS
    cv2.imwrite(path, values.astype(np.uint16) * 257)
    np.testing.assert_array_equal(cornercase_d2.read_image(path), expected)
    with pytest.raises(cornercase_d2.InputError, match="too much"):
        cornercase_d2.read_image(path, 12)
    cv2.imwrite(path, values.astype(np.uint16) * 16)
    np.testing.assert_array_equal(cornercase_d2.read_image(path, 12), expected)
    with pytest.raises(cornercase_d2.InputError, match="BIT_DEPTH"):
        cornercase_d2.read_image(path)


def test_a_huge_picture_is_refused_before_it_is_decoded(tmp_path, monkeypatch):
    Image.new("1", (9000, 9000)).save(tmp_path / "huge.png")
    monkeypatch.setattr(ImageFile.ImageFile, "load", None)
    with pytest.raises(cornercase_d2.InputError, match="67,108,864 pixels"):
        cornercase_d2.read_image(tmp_path / "huge.png")


def in_grey(scenes, tmp_path, bits):
    folder = tmp_path / f"grey{bits}"
    folder.mkdir()
    for path in Path(scenes[2]).iterdir():
        grey = np.asarray(Image.open(path).convert("L"))
        grey = grey.astype(np.uint16) << bits - 8 if bits > 8 else grey
        cv2.imwrite(str(folder / f"{path.stem}.png"), grey)

    def rename(file):
        for image in file["images"]:
            image["file_name"] = image["file_name"].replace(".jpg", ".png")

    return [*edited(scenes, tmp_path, rename, folder.name)[:2], str(folder)]


def test_training_and_evaluation_see_deep_pictures(settings, scenes, tmp_path, refusal):
    def outcome(entry, **more):
        own = settings | using(entry) | {"OUTPUT_DIR": tmp_path / f"out{entry[0]}", **more}
        assert train_net(own) == 0
        weights = torch.load(own["OUTPUT_DIR"] / "model_final.pth")["model"]
        return weights, pd.read_parquet(objects_file(own)).score.tolist()

    eight, sixteen, twelve = (in_grey(scenes, tmp_path, bits) for bits in (8, 16, 12))
    expected = outcome(eight)
    torch.testing.assert_close(outcome(sixteen), expected)
    assert "INPUT.BIT_DEPTH 12" in refusal(train_net(settings | using(twelve)))
    torch.testing.assert_close(outcome(twelve, **{"INPUT.BIT_DEPTH": 12}), expected)


def test_mining_asks_for_the_depth_and_the_export_keeps_it(scenes, mine, tmp_path, capsys):
    eight, twelve = (Path(in_grey(scenes, tmp_path, bits)[2]) for bits in (8, 12))
    assert mine(twelve, output=tmp_path / "unsaid") == 2
    assert "INPUT.BIT_DEPTH" in capsys.readouterr().err
    assert mine(twelve, "--budget", 1, **{"INPUT.BIT_DEPTH": 12}) == 0
    assert cornercase("export", tmp_path / "run", "--output", tmp_path / "bundle") == 0
    [sent] = tmp_path.glob("bundle/images/default/*")
    expected = Image.open(eight / f"{sent.name[:4]}.png").convert("RGB")
    np.testing.assert_array_equal(Image.open(sent), expected)


def test_a_tag_of_the_wrong_type(mine, tmp_path):
    # The resolution's unit is text here, and should be a number.
    tags = struct.pack("<HHIIHHI4s", ORIENTATION, 3, 1, 6, 296, 2, 2, b"2")
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + tags + bytes(4)
    Image.fromarray(np.rot90(PIXELS)).save(tmp_path / "a.jpg", exif=exif)
    assert mine(tmp_path / "a.jpg") == 0
    images = pd.read_parquet(tmp_path / "run/images.parquet")
    assert images[["status", "width"]].values.tolist() == [["ok", 320]]


def test_a_picture_that_breaks_in_a_loader_gets_one_line(settings, scenes, tmp_path, refusal):
    folder = Path(shutil.copytree(scenes[2], tmp_path / "cut"))
    (folder / "0003.jpg").write_bytes((folder / "0003.jpg").read_bytes()[:3000])
    settings |= using(["cut", scenes[1], str(folder)]) | {"DATALOADER.NUM_WORKERS": 1}
    assert "0003.jpg can't be read" in refusal(train_net(settings, "--eval-only"))


def number_of(path, frame):
    return np.asarray(cornercase_d2.read_image(f"{path}#frame={frame}"))[4:12, 4:12].mean() / 4


def frames_of(run):
    images = pd.read_parquet(run / "images.parquet")
    return images.frame[images.status == "ok"].tolist(), images.reason.dropna().tolist()


def remux(source, target, change):
    with av.open(str(source)) as old, av.open(str(target), "w") as new:
        stream = new.add_stream_from_template(old.streams.video[0])
        for number, packet in enumerate(x for x in old.demux() if x.size):
            change(number, packet, stream)
            packet.stream = stream
            new.mux(packet)
    return target


def test_frames_are_read_by_number(tmp_path):
    path = write_video(tmp_path / "drive.mp4", 37)
    assert [number_of(path, n) for n in (0, 20, 36)] == pytest.approx([0, 20, 36], abs=0.7)
    with pytest.raises(cornercase_d2.InputError, match="frame 37"):
        number_of(path, 37)


@pytest.mark.parametrize("name", ["dashcam.ts", "CLIP.MTS", "raw.h264"])
def test_what_cameras_write(mine, tmp_path, name):
    write_video(tmp_path / "in" / name, 35, format="h264" if "raw" in name else "mpegts")
    assert mine(tmp_path / "in") == 0
    assert frames_of(tmp_path / "run") == ([0, 10, 20, 30], [])


def test_a_damaged_packet_costs_its_frame_and_is_listed(mine, tmp_path, capsys):
    path = write_video(tmp_path / "bad.mp4", 60)
    with av.open(str(path)) as file:
        packet = [x for x in file.demux() if x.size][17]
    content = bytearray(path.read_bytes())
    content[packet.pos : packet.pos + packet.size] = b"\xff" * packet.size
    path.write_bytes(content)
    assert mine(path, "--max-failures", 0) == 0
    frames, [reason] = frames_of(tmp_path / "run")
    assert frames == [0, 10, 20, 30, 40, 50]
    assert "bad.mp4 has 1 damaged" in reason
    assert (
        reason in capsys.readouterr().out and reason in (tmp_path / "run/report.html").read_text()
    )


def test_a_video_that_was_cut_off(mine, tmp_path):
    path = write_video(tmp_path / "cut.mp4", 60, options={"movflags": "faststart"})
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    assert mine(path) == 0
    frames, [reason] = frames_of(tmp_path / "run")
    assert 0 < len(frames) < 6 and "lost frames" in reason


def test_a_video_trimmed_without_encoding(mine, tmp_path):
    def shift(number, packet, stream):
        step = int(15 / 25 / packet.time_base)
        packet.pts, packet.dts = packet.pts - step, packet.dts - step

    path = remux(write_video(tmp_path / "whole.mp4", 55), tmp_path / "trimmed.mp4", shift)
    assert mine(path) == 0
    assert frames_of(tmp_path / "run") == ([0, 10, 20, 30], [])
    assert number_of(path, 0) == pytest.approx(15, abs=0.7)


def test_a_second_camera_is_named(mine, tmp_path, capsys):
    assert mine(write_video(tmp_path / "two.mp4", 12, streams=2)) == 0
    assert "two.mp4 has 2 video streams" in capsys.readouterr().out


def test_frames_are_upright_and_have_square_pixels(tmp_path):
    path = write_video(tmp_path / "phone.mp4", 30)
    content, one = path.read_bytes(), 2**16
    start = content.index(b"tkhd") + 44
    clockwise = struct.pack(">9i", 0, one, 0, -one, 0, 0, 0, 0, 2**30)
    path.write_bytes(content[:start] + clockwise + content[start + 36 :])
    frame = np.asarray(cornercase_d2.read_image(f"{path}#frame=1"))
    assert frame.shape == (320, 160, 3) and frame[4:12, -12:-4].mean() < 10

    with av.open(str(path := tmp_path / "wide.ts"), "w") as file:
        stream = file.add_stream("libx264", 25, width=320, height=160)
        stream.codec_context.sample_aspect_ratio = Fraction(3, 2)
        file.mux(stream.encode(av.VideoFrame.from_ndarray(PIXELS, "rgb24")) + stream.encode())
    assert cornercase_d2.read_image(f"{path}#frame=0").size == (480, 160)
