"""Each feature through the command, on files and one core, start-up included."""

from pathlib import Path

from common import DATA, EXAMPLE, facefit_command, print_markdown, python_command
from PIL import Image
from timing import floors, inputs
from timing.targets import MODELS

from facefit.datasets.dataset import read_dataset
from facefit.models.loading import load_aligner

_ONE_KERNEL = "import numba, PIL.Image\nnumba.njit(cache=True)(lambda: 0)()"


def run(*arguments, table="out.csv", **environment):
    return facefit_command("run", *arguments, "-o", table, "--overwrite", "--workers", 1, **environment)


def best(command, *arguments):
    return min(command(*arguments) for _ in range(3))


def photos_floor(paths, faces, model="default"):
    sizes = [Image.open(path).size[::-1] for path in paths]
    return (floors.decoding_photos(paths) + sum(floors.photo(*size, faces, model) for size in sizes)) / 1000


def starting():
    Path("one_kernel.py").write_text(_ONE_KERNEL)
    libraries = best(python_command, "-c", "import numba, PIL.Image").cpu_seconds
    yield "`import facefit`", best(python_command, "-c", "import facefit"), libraries
    run(EXAMPLE)
    yield "One photo", best(run, EXAMPLE), best(python_command, "one_kernel.py").cpu_seconds


def running():
    for model in MODELS:  # Compile what the rest will use.
        run(EXAMPLE, DATA / "videos/two_people.gif", "--model", model, "--draw", "warming")
    small = inputs.small_files()
    files = sorted(small.iterdir())
    for model in MODELS:
        yield f"A thousand small files, `{model}`", run(small, "--model", model), photos_floor(files, 1, model)
    floor = photos_floor(files, 1)
    for table in ("out.jsonl", "out.parquet"):
        yield f"The same, `default` into `{Path(table).suffix}`", run(small, table=table), floor
    floor += floors.decoding_photos(files, "RGB") / 1000
    yield "The same, with `--draw`", run(small, "--draw", "drawn-small"), floor
    yield "The same, `crop`", facefit_command("crop", small, "-o", "crops"), floor
    for name, pictures, repeats, faces in (
        ("200 JPEGs of 12 MP", inputs.large_photos(), 50, 1),
        ("50 crowds of 50", [inputs.crowd(50)], 50, 50),
        ("600 photos with no face", inputs.empty_photos(), 20, 0),
    ):
        folder = inputs.saved(pictures, name.replace(" ", "-"), repeats)
        yield name, run(folder), photos_floor(sorted(folder.iterdir()), faces)
    video = inputs.filmed(inputs.five_people(), "five.mp4", repeats=5)
    floor = (floors.decoding_video(video) + 600 * floors.frame(1080, 1920, 5)) / 1000
    yield "20 s of five people in 1080p", run(video), floor
    yield "The same, with `--draw`, encoding included", run(video, "--draw", "five-drawn.mp4"), ""


def learning():
    images = [face.image for face in read_dataset(DATA / "300w", training=False).faces]
    floor = (floors.decoding_photos(images) + len(images) * floors.fitting("default")) / 1000
    yield "`eval` on 300-W, with a report", best(facefit_command, "eval", DATA / "300w", "--report", "report"), floor
    folder, stages = DATA / "300w/afw", load_aligner("ccr").stages
    facefit_command("train", folder, "-o", "afw.facefit", "--effort", 0.01)
    # Each stage's normal equations, from 24 examples a face.
    products = 24 * 337 * sum(stage.regressors.input_scales.size**2 / 2 for stage in stages)
    yield (
        "`train` `ccr` on AFW's 337 faces",
        facefit_command("train", folder, "-o", "afw.facefit"),
        products / floors.rate() / 1000,
    )
    cost = facefit_command("synthesize", folder, "-o", "turned")
    yield f"`synthesize` {len(list(Path('turned').glob('*.pts'))):,} faces from AFW", cost, ""


def report(dlib, mediapipe):
    rows = (
        [name, cost.cpu_seconds, floor, f"{cost.megabytes:.0f}"]
        for part in (starting, running, learning)
        for name, cost, floor in part()
    )
    print_markdown(["", "CPU seconds", "Floor", "MB"], rows)
