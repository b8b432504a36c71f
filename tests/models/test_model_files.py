import io
import json
import zipfile

import numpy as np
import pytest

import facefit
from facefit.models.files import BUNDLED
from facefit.models.loading import load_aligner, model_path, save_aligner


def rewritten(model, path, change):
    """A copy of a bundled model, whose members (a dictionary of bytes) `change` has altered."""
    with zipfile.ZipFile(model_path(model)) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    change(members)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def as_npy(array):
    stream = io.BytesIO()
    np.save(stream, array)
    return stream.getvalue()


@pytest.mark.parametrize("model", ["default", "accurate", "ccr"])
def test_a_model_is_saved_exactly_as_it_was_read(model, tmp_path):
    save_aligner(tmp_path / "copy.facefit", load_aligner(model), facefit.model_card(model))
    assert (tmp_path / "copy.facefit").read_bytes() == model_path(model).read_bytes()


def test_bundled_models_are_small_and_record_their_terms():
    files = list(BUNDLED.glob("*.facefit"))
    assert len(files) == 10 and sum(file.stat().st_size for file in files) < 25e6
    for file in files:
        card = json.loads(zipfile.ZipFile(file).read("facefit.json"))["card"]
        assert card["data"] and card["terms"] and file.stem.replace("rig", "head") in card["command"]


def test_damaged_foreign_and_too_new_files(tmp_path):
    whole, path = model_path("ccr").read_bytes(), tmp_path / "model.facefit"
    flipped = whole[:2_000_000] + bytes([whole[2_000_000] ^ 1]) + whole[2_000_001:]
    for content, message in ((b"", "not a facefit"), (whole[:99_999], "damaged"), (flipped, "damaged")):
        path.write_bytes(content)
        with pytest.raises(facefit.ModelError, match=message):
            facefit.Analyzer(path)
    changes = {
        "not a facefit": lambda members: members.pop("facefit.json"),
        "newer facefit": lambda members: members.update({"facefit.json": '{"version": 4}'}),
        "damaged": lambda members: members.update({"model.shape.mean_points.npy": as_npy(np.array([{}]))}),  # A pickle.
    }
    for message, change in changes.items():
        with pytest.raises(facefit.ModelError, match=message):
            facefit.Analyzer(rewritten("ccr", path, change))
    with pytest.raises(facefit.ModelError, match="'detector' model"):
        facefit.Analyzer(BUNDLED / "detector.facefit")


def with_stride(members):
    members["facefit.json"] = members["facefit.json"].replace(b'"stride": 2', b'"stride": 1', 1)


def halving(ending):
    def halve(members):
        for name in [name for name in members if ending in name]:
            array = np.load(io.BytesIO(members[name]))
            members[name] = as_npy(array[: len(array) // 2])

    return halve


@pytest.mark.parametrize(
    ("model", "change"),
    [
        ("default", with_stride),
        ("accurate", with_stride),
        *(("ccr", halving(name)) for name in ("basis", "confidence_head")),
    ],
)
def test_parts_that_do_not_fit_together_are_refused_on_loading(model, change, tmp_path):
    with pytest.raises(facefit.ModelError, match="damaged"):
        facefit.Analyzer(rewritten(model, tmp_path / "changed.facefit", change))


def mangle(members, rng):
    """Alter one array's shape or type, or one number of the description."""
    if rng.random() < 0.5:
        name = rng.choice([name for name in members if name.endswith(".npy")])
        array = np.load(io.BytesIO(members[name]))
        forms = array[:1], array[..., :-1], array[None], array.ravel(), array[:0], array.real.astype(np.uint16), -array
        members[name] = as_npy(forms[rng.integers(len(forms))])
        return
    description = json.loads(members["facefit.json"])
    node = description["model"]
    while True:
        key = rng.choice(list(node)) if isinstance(node, dict) else int(rng.integers(len(node)))
        if not (isinstance(node[key], dict | list) and node[key]):
            break
        node = node[key]
    node[key] = [None, -1, 0, 3, 10**6, "x", []][rng.integers(7)]
    members["facefit.json"] = json.dumps(description)


@pytest.mark.parametrize("model", ["default", "accurate", "ccr"])
def test_a_mangled_model_is_refused_or_runs(model, photo, face, tmp_path):
    refused = 0
    for seed in range(25):
        rng = np.random.default_rng(seed)
        path = rewritten(model, tmp_path / "mangled.facefit", lambda members, rng=rng: mangle(members, rng))
        try:
            analyzer = facefit.Analyzer(path)
        except facefit.ModelError:
            refused += 1
        else:
            assert np.isfinite(analyzer(photo, [face.box])[0].landmarks).all()
    assert refused > 10
