"""Each command is a function with the same options."""

import inspect
import subprocess
import sys
from pathlib import Path

import pytest
from support import ASTRONAUT, drawn_dataset, rows_of

import facefit
from facefit.cli.main import app
from facefit.studies.crop import crop_files


@pytest.mark.parametrize(
    "command",
    [each for each in app.registered_commands if each.name != "compile"],
    ids=lambda each: each.callback.__name__,
)
def test_the_options_and_their_defaults_are_the_same(command):
    name = command.callback.__name__
    skin, function = (
        inspect.signature(each).parameters
        for each in (command.callback, crop_files if name == "crop" else getattr(facefit, name))
    )
    assert skin.keys() == function.keys() - {"progress"}
    assert all(skin[option].default == function[option].default for option in skin if option != "output")


def test_a_script_needs_no_main_guard_for_its_workers(study, facefit_command):
    Path("script.py").write_text("import facefit\nprint(len(facefit.run(['study'], 'out.csv', workers=2).files))")
    assert subprocess.check_output([sys.executable, "script.py"], stderr=subprocess.STDOUT, text=True) == "4\n"


def test_the_functions_return_values_and_print_nothing(study, facefit_command, capfd):
    (study / "bad.jpg").write_text("no image")
    summary = facefit.run(study, "out.csv", camera=facefit.Camera(500, 500, 99, 99), smooth=False, strategy="box")
    assert [file.frames for file in summary.files] == [1, 1, 0, 1, 9] and summary.passed_over == {".txt": 1}
    assert summary.errors == ["study/bad.jpg: empty, or not an image in a known format"]
    assert facefit.crop(ASTRONAUT, "crops", size=64).written == [Path("crops/astronaut.jpg_0.png")]
    assert len(facefit.label([ASTRONAUT], "labels", model="default").written) == 1
    assert facefit.synthesize("labels", "turned", per_face=2).written == 2
    card = facefit.train(drawn_dataset(Path("faces"), 6), "mine.facefit", method="sdm", effort=0.01)
    results = facefit.evaluate("faces", ["mine.facefit", "default"])
    assert card == facefit.model_card("mine.facefit") and list(results) == ["mine.facefit", "default"]
    mine = results["mine.facefit"]
    assert mine.faces == 6 and mine.error.low < mine.nme["inter-ocular"] < min(mine.error.high, 10)
    assert capfd.readouterr().out == ""

    options = "--camera 500 500 99 99 --no-smooth --strategy box".split()
    facefit_command("run", study, "-o", "same.csv", *options)
    facefit_command("run", study, "-o", "plain.csv")
    assert rows_of("out.csv") == rows_of("same.csv") != rows_of("plain.csv")


def test_errors_name_an_option_as_each_side_spells_it(facefit_command):
    with pytest.raises(facefit.FacefitError, match="`min_face`"):
        facefit.run(ASTRONAUT, "out.csv", min_face=1)
    assert "--min-face must" in facefit_command("run", ASTRONAUT, "--min-face", 1)[2]
