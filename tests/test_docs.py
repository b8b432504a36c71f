"""Every snippet in the README and docs/ runs, each page's in order, in a folder with the files that they name."""

import importlib
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import ASTRONAUT, DATA, ROOT, drawn_dataset, head_of, write_clip

PAGES = {
    path.relative_to(ROOT).as_posix(): path.read_text("utf-8") for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
}
SNIPPETS = {page: re.findall(r"^```(\w*)\n(.*?)^```", text, re.DOTALL | re.MULTILINE) for page, text in PAGES.items()}
EXTRAS = {"to_dataframe": "pandas", "--plot": "matplotlib", "--from": "torch", ".parquet": "pyarrow"}
EXTRAS |= {"import pandas": "pandas", "import matplotlib": "matplotlib"}


@pytest.fixture
def named_files(facefit_command, photo, face):
    for folder in ("study", "photos"):
        Path(folder).mkdir()
        shutil.copy(ASTRONAUT, f"{folder}/photo.jpg")
    shutil.copy(ASTRONAUT, "photo.jpg")
    shutil.copy(write_clip("clip.mp4", [head_of(photo)] * 5), "study")
    shutil.copytree(ROOT / "examples", "examples")
    for seed, folder in enumerate(("labels", "held-out")):
        drawn_dataset(Path(folder), 6, seed)
    shutil.copytree("held-out", "other-tool")
    Path("faces.tab").write_text("\t".join(["photo.jpg", *map(str, face.landmarks.ravel())]))


def module_of(path):
    return ".".join(Path(path).with_suffix("").parts[1:]).removesuffix(".__init__")


def run_python(code, names, monkeypatch):
    if new_file := re.match(r"# (src/\S+)\n", code):
        package = importlib.import_module(module_of(Path(new_file[1]).parent))
        Path(new_file[1]).parent.mkdir(parents=True, exist_ok=True)
        Path(new_file[1]).write_text(code)
        monkeypatch.setattr(package, "__path__", [*package.__path__, str(Path(new_file[1]).parent.absolute())])
    elif new_line := re.match(r"# in (\w+), in (src/\S+)\n", code):
        home = vars(importlib.import_module(module_of(new_line[2])))
        ((key, value),) = eval(f"{{{code}}}", home).items()
        monkeypatch.setitem(home[new_line[1]], key, value)
    else:
        exec(code, names)


def run_command(words, facefit_command):
    if words[0] == "facefit":
        code, _, err = facefit_command(*words[1:], *(["--effort", 0.02] if words[1] == "train" else []))
        assert code == 0, err
    elif words[0] == "mkdocs":  # CI builds the site.
        assert (ROOT / "mkdocs.yml").exists()
    elif words[0] == "pip":  # An installed copy has a test of its own; here the project and its extras must exist.
        extras = re.fullmatch(r"install (?:-e )?\.(?:\[(\w+)\])?", " ".join(words[1:]))[1]
        assert not extras or f"\n{extras} = [" in (ROOT / "pyproject.toml").read_text()
    elif words != ["python", "-m", "pytest"]:
        if not DATA.is_dir():
            pytest.skip("needs the research data in ../shared/data")
        subprocess.run([sys.executable, *(DATA if each == "DATA" else each for each in words[1:])], check=True)


@pytest.mark.parametrize("page", sorted(page for page in PAGES if SNIPPETS[page]))
def test_the_snippets_run(page, named_files, facefit_command, monkeypatch):
    names = {}
    for language, code in SNIPPETS[page]:
        for module in (module for sign, module in EXTRAS.items() if sign in code):
            pytest.importorskip(module)
        assert language in ("python", "sh")
        if language == "python":
            run_python(code, names, monkeypatch)
        for command in re.split(r"\n| && ", code.strip()) if language == "sh" else ():
            run_command(shlex.split(command, comments=True), facefit_command)
    assert "face" not in names or names["face"].confidence > 0.5


@pytest.mark.parametrize("page", sorted(PAGES))
def test_the_links_lead_somewhere(page):
    for target, _, anchor in (each.partition("#") for each in re.findall(r"\]\(([^)]+)\)", PAGES[page])):
        path = (ROOT / page).parent / target if target else ROOT / page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings], anchor
