import re
import struct
from fractions import Fraction

import av
import numpy as np
import pytest
from support import gap, head_of, rows_of, scene, write_clip

import facefit
from facefit.io.decoding import Decoder
from facefit.io.timeline import Timeline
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


@pytest.mark.parametrize("quarters", range(4))
@pytest.mark.parametrize("mirrored", [False, True])
def test_the_whole_display_matrix_is_applied(still, tmp_path, quarters, mirrored):
    stored = np.rot90(still, quarters)
    path = write_clip(tmp_path / "phone.mp4", [stored[:, ::-1] if mirrored else stored] * 2)
    content, (cos, sin) = bytearray(path.read_bytes()), [(1, 0), (0, 1), (-1, 0), (0, -1)][quarters]
    at, side = content.index(b"tkhd") + 44, -1 if mirrored else 1  # A player mirrors x, then turns clockwise.
    content[at : at + 20] = struct.pack(">5i", side * cos << 16, side * sin << 16, 0, -sin << 16, cos << 16)
    path.write_bytes(content)
    for frame in read_video(path):
        assert np.abs(frame.colours() - still.astype(int)).mean() < 3
        assert np.abs(frame.luma() - still @ (0.299, 0.587, 0.114)).mean() < 2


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
    assert len(frames) - 4 <= int(re.search(r"frame (\d+)", str(error.value))[1]) < len(frames)


def test_files_that_are_not_videos_are_named(still, tmp_path):
    write_clip(tmp_path / "other.mp4", [still])
    for content in ("", "text", "ffconcat version 1.0\nfile other.mp4\n"):
        (tmp_path / "bad.mp4").write_text(content)
        with pytest.raises(facefit.VideoError, match=r"bad\.mp4"):
            list(read_video(tmp_path / "bad.mp4"))


def counting(count, first=0):
    """Frames of noise whose brightness tells their number."""
    noise = np.random.default_rng(0).integers(0, 40, (96, 128, 3), np.uint8)
    return [np.roll(noise, index, 1) + np.uint8(4 * index) for index in range(first, first + count)]


def numbers_of(frames):
    return [round((frame.luma().mean() - 19.5) / 4) for frame in frames]


def read_all(path, **options):
    frames = []
    try:
        frames.extend(read_video(path, **options))
    except facefit.VideoError as error:
        return frames, str(error)
    return frames, None


def remuxed(source, target):
    with av.open(source) as old, av.open(target, "w") as new:
        stream = new.add_stream_from_template(old.streams.video[0])
        for packet in (each for each in old.demux() if each.size):
            packet.stream = stream
            new.mux(packet)
    return target


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize(("codec", "b_frames"), [("libx264", "3"), ("libx264", "8"), ("mpeg4", "2")])
def test_b_frames_get_their_display_times_from_a_container_that_has_none(tmp_path, codec, b_frames, threads):
    path = write_clip(tmp_path / "clip.avi", counting(30), codec=codec, bf=b_frames)
    for each in (path, remuxed(path, tmp_path / "copy.mkv")):
        frames = list(read_video(each, threads))
        assert numbers_of(frames) == list(range(30))
        assert [frame.time for frame in frames] == pytest.approx(np.arange(30) / 30, abs=2e-3)


@pytest.mark.parametrize(("suffix", "codec"), [(".mpg", "mpeg2video"), (".ts", "mpeg2video"), (".ts", "libx264")])
@pytest.mark.parametrize("second_starts", [0, 20, 30 * 3600 * 5])
def test_time_runs_on_through_joined_segments(facefit_command, tmp_path, suffix, codec, second_starts):
    parts = [
        write_clip(tmp_path / f"{first}{suffix}", counting(20, first), range(tick + 30, tick + 50), codec=codec, bf="2")
        for first, tick in ((0, 0), (20, second_starts))
    ]
    (path := tmp_path / f"joined{suffix}").write_bytes(b"".join(part.read_bytes() for part in parts))
    frames = list(read_video(path))
    assert numbers_of(frames) == list(range(40))
    assert [frame.time for frame in frames] == pytest.approx(np.arange(40) / 30, abs=2e-3)
    assert facefit_command("run", path, "-o", "out.csv")[0] == 0
    assert ("jumps at frame 20 " in (tmp_path / "out.csv.run.json").read_text()) == (second_starts != 20)


@pytest.mark.parametrize(
    ("name", "codec", "encoding", "seeks"),
    [
        ("b-frames.mp4", "libx264", {"bf": "3"}, True),
        ("open-gop.mkv", "libx264", {"x264-params": "bframes=3:open-gop=1"}, True),
        ("intra-refresh.ts", "libx264", {"x264-params": "intra-refresh=1"}, True),
        ("open-gop.ts", "mpeg2video", {"bf": "2"}, True),
        ("plain.avi", "mpeg4", {}, True),
        ("stills.avi", "mjpeg", {}, True),
        ("plain.webm", "libvpx-vp9", {"deadline": "realtime", "cpu-used": "8"}, True),
        ("hidden-frames.webm", "libvpx", {"auto-alt-ref": "1", "lag-in-frames": "16"}, False),
        ("decoding-order.avi", "libx264", {"bf": "2"}, False),
    ],
)
def test_a_late_start_gives_the_frames_of_a_whole_reading(tmp_path, monkeypatch, name, codec, encoding, seeks):
    def seen(frames):
        return [(frame.index, frame.time, frame.luma().sum()) for frame in frames]

    def prepare(stream):
        stream.codec_context.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"

    ticks = np.cumsum(np.random.default_rng(0).choice([1] if ".avi" in name else [1, 1, 2], 300)).tolist()
    path = write_clip(tmp_path / name, counting(50) * 6, ticks, codec=codec, prepare=prepare, g="20", **encoding)
    whole, decoded, decode = seen(read_video(path)), [], Decoder._decode
    monkeypatch.setattr(Decoder, "_decode", lambda *arguments: decoded.append(1) or decode(*arguments))
    for first in (*range(238, 262, 3), 299):
        decoded.clear()
        assert seen(read_video(path, start=whole[first][1])) == whole[first:]
        assert (len(decoded) < 150) == seeks
    with pytest.raises(facefit.VideoError, match=f"last frame is at {whole[-1][1]:.2f} s"):
        list(read_video(path, start=60))


def test_a_late_start_counts_through_joined_segments(tmp_path):
    part = write_clip(tmp_path / "part.ts", counting(50) * 3, g="10").read_bytes()
    (path := tmp_path / "joined.ts").write_bytes(part * 2)
    assert [frame.index for frame in read_video(path, start=8)] == list(range(240, 300))


def test_a_long_pause_in_a_recording_stays(still, tmp_path):
    path = write_clip(tmp_path / "paused.mkv", [still] * 3, [0, 1, 1800])
    assert [frame.time for frame in read_video(path)] == pytest.approx([0, 1 / 30, 60], abs=1e-3)


@pytest.mark.parametrize("seed", range(20))
def test_a_timeline_only_runs_forward(seed):
    rng, timeline = np.random.default_rng(seed), Timeline(Fraction(1, 25), may_jump=True)
    stamps = rng.choice([4, 4, 4, 0, -3, -500, 10**7], 50).cumsum()
    times = [timeline.next(None if rng.random() < 0.2 else Fraction(int(stamp), 100))[0] for stamp in stamps]
    assert times[0] == 0 and np.diff(times).min() >= 0 and np.diff(times).max() < 11


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("codec", ["libx264", "mpeg2video"])
def test_decoding_goes_on_past_a_lost_packet(tmp_path, codec, threads):
    content = write_clip(tmp_path / "whole.ts", counting(50), codec=codec, g="10").read_bytes()
    packets = [content[at : at + 188] for at in range(0, len(content), 188)]
    lost = next(index for index in range(len(packets) // 2, len(packets)) if packets[index][1:3] == b"\x01\x00")
    (tmp_path / "lost.ts").write_bytes(b"".join(packets[:lost] + packets[lost + 1 :]))
    frames, error = read_all(tmp_path / "lost.ts", threads=threads)
    assert len(frames) >= 49 and numbers_of(frames)[-1] == 49 and frames[-1].time == pytest.approx(49 / 30)
    assert "damaged after frame" in error and read_all(tmp_path / "lost.ts", end=1.5)[1]


def test_sound_with_a_cover_is_no_video(tmp_path):
    with av.open(tmp_path / "song.mp4", "w") as container:
        sound, cover = container.add_stream("aac", rate=8000), container.add_stream("mjpeg")
        encoder = cover.codec_context
        encoder.width, encoder.height, encoder.pix_fmt = 128, 96, "yuvj420p"
        cover.disposition = av.stream.Disposition.attached_pic.value
        samples = av.AudioFrame.from_ndarray(np.zeros((1, 8000), np.float32), "fltp", "mono")
        samples.sample_rate = 8000
        for stream, frame in ((cover, av.VideoFrame.from_ndarray(counting(1)[0])), (sound, samples)):
            container.mux([*stream.encode(frame), *stream.encode()])
    assert read_all(tmp_path / "song.mp4") == ([], f"{tmp_path / 'song.mp4'}: holds no video")


@pytest.mark.parametrize(("matrix", "can_draw"), [(10, True), (8, False)], ids=["BT.2020 constant", "YCgCo"])
def test_a_rare_colour_matrix_costs_no_rows(facefit_command, still, tmp_path, matrix, can_draw):
    def tag(stream):
        stream.codec_context.pix_fmt, stream.codec_context.colorspace = "yuv420p10le", matrix

    path = write_clip(tmp_path / "rare.mkv", [still] * 3, prepare=tag)
    code, _, err = facefit_command("run", path, "-o", "out.csv", "--draw", "drawn")
    assert [row["face_id"] for row in rows_of("out.csv")] == ["0"] * 3
    assert (code, "rare.mkv: its colours" in err) == (0 if can_draw else 1, not can_draw)


def test_a_start_past_the_end_is_an_error(still, tmp_path):
    assert "before the start at 5 s" in read_all(write_clip(tmp_path / "short.mp4", [still] * 3), start=5)[1]


def test_joined_segments_may_number_their_video_differently(tmp_path):
    parts = [
        write_clip(tmp_path / f"{pid}.ts", counting(9), options={"mpegts_start_pid": pid}) for pid in ("256", "512")
    ]
    (tmp_path / "joined.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    numbers = numbers_of(read_video(tmp_path / "joined.ts"))  # FFmpeg drops the packet in hand at the join.
    assert numbers == [*range(8), *range(9)]
