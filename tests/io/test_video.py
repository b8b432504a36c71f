import struct
from fractions import Fraction

import av
import numpy as np
import pytest
from support import gap, head_of, scene, write_clip

import facefit
from facefit.io.video import read_video


@pytest.fixture(scope="module")
def still(photo):
    return scene((head_of(photo), 30, 20), size=(240, 320))


def test_a_frame_has_the_luma_of_its_picture(still, tmp_path):
    expected = still @ (0.299, 0.587, 0.114)
    for name, pixel_format, codec in (
        ("a.mp4", "yuv420p", "libx264"),
        ("b.avi", "yuvj420p", "mjpeg"),
        ("c.mkv", "yuv420p10le", "ffv1"),
        ("d.mkv", "gray", "ffv1"),
    ):
        path = write_clip(
            tmp_path / name,
            [still],
            codec=codec,
            prepare=lambda stream, to=pixel_format: setattr(stream.codec_context, "pix_fmt", to),
        )
        assert np.abs(next(read_video(path)).luma() - expected).mean() < 1.5, name


@pytest.mark.parametrize("quarters", [1, 2, 3])
def test_rotation_metadata_gives_upright_results(analyzer, still, tmp_path, quarters):
    path = write_clip(tmp_path / "phone.mp4", [np.rot90(still, quarters)] * 2)
    content, (cos, sin) = bytearray(path.read_bytes()), [(0, 1), (-1, 0), (0, -1)][quarters - 1]
    at = content.index(b"tkhd") + 44  # The matrix with which a player turns the picture clockwise.
    content[at : at + 20] = struct.pack(">5i", cos << 16, sin << 16, 0, -sin << 16, cos << 16)
    path.write_bytes(content)
    assert gap(next(facefit.track(path)).faces[0].landmarks, analyzer(still)[0].landmarks) < 1


def test_wide_pixels_are_made_square(analyzer, still, tmp_path):
    def widen(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(2)

    squeezed = (still.reshape(240, 160, 2, 3).mean(2)).astype(np.uint8)
    path = write_clip(tmp_path / "tape.mp4", [squeezed] * 2, prepare=widen)
    assert gap(next(facefit.track(path)).faces[0].landmarks, analyzer(still)[0].landmarks) < 1.2


@pytest.mark.parametrize(
    ("name", "ticks", "base"),
    [
        ("variable.mp4", [0, 30, 40, 200, 233, 900], Fraction(1, 1000)),
        ("ntsc.mp4", range(0, 6006, 1001), Fraction(1, 30000)),
        ("late.mkv", [5000, 5040, 5080], Fraction(1, 1000)),
    ],
)
def test_times_are_the_containers_own(still, tmp_path, name, ticks, base):
    frames = list(facefit.track(write_clip(tmp_path / name, [still] * len(ticks), ticks, base)))
    assert [frame.index for frame in frames] == list(range(len(ticks)))
    assert [frame.time for frame in frames] == pytest.approx([float((tick - ticks[0]) * base) for tick in ticks])


def test_repeated_times_keep_every_frame(still, tmp_path):
    source = write_clip(tmp_path / "source.mkv", [still] * 4)
    with av.open(source) as old, av.open(tmp_path / "repeated.mkv", "w") as new:
        stream = new.add_stream_from_template(old.streams.video[0])
        for packet, time in zip(old.demux(), (0, 40, 40, 80), strict=False):
            packet.stream, packet.pts, packet.dts = stream, time, time
            new.mux(packet)
    frames = list(facefit.track(tmp_path / "repeated.mkv"))
    assert [(frame.time, frame.faces[0].id) for frame in frames] == [(0, 0), (0.04, 0), (0.04, 0), (0.08, 0)]


def test_missing_times_follow_the_frame_rate(still, tmp_path):
    times = [frame.time for frame in read_video(write_clip(tmp_path / "bare.h264", [still] * 4))]
    assert times == pytest.approx(np.arange(4) / 30, abs=1e-3)


@pytest.mark.parametrize("claimed", [3, 500])
def test_a_wrong_frame_count_is_ignored(still, tmp_path, claimed):
    path = write_clip(tmp_path / "clip.avi", [still] * 8, codec="mpeg4")
    content = bytearray(path.read_bytes())
    for at in (content.index(b"avih") + 24, content.index(b"strh") + 40):
        content[at : at + 4] = struct.pack("<I", claimed)
    path.write_bytes(content)
    assert len(list(read_video(path))) == 8


@pytest.mark.parametrize("name", ["cut.mp4", "cut.mkv", "cut.avi"])
@pytest.mark.parametrize("threads", [1, 2])
def test_a_cut_video_gives_its_frames_and_then_says_so(still, tmp_path, name, threads):
    shots = [np.roll(still, shift, 1) for shift in range(60)]
    path = write_clip(tmp_path / name, shots, options={"movflags": "faststart"} if name.endswith("mp4") else {})
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    frames = []
    with pytest.raises(facefit.VideoError, match=rf"{name}: cut off or damaged after frame") as error:
        frames.extend(facefit.track(path, threads=threads))
    assert 10 < len(frames) < 60 and all(frame.faces for frame in frames)
    assert f"frame {len(frames) - 1} " in str(error.value)


def test_files_that_are_not_videos_are_named(still, tmp_path):
    write_clip(tmp_path / "other.mp4", [still])
    for content in ("", "text", "ffconcat version 1.0\nfile other.mp4\n"):
        (tmp_path / "bad.mp4").write_text(content)
        with pytest.raises(facefit.VideoError, match=r"bad\.mp4"):
            list(read_video(tmp_path / "bad.mp4"))
