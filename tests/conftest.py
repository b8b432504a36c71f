import numpy as np
import pytest
from PIL import Image
from support import ASTRONAUT, DATA

import facefit
from facefit.studies.analysis import analyzer_for


@pytest.fixture(scope="session")
def data():
    if not DATA.is_dir():
        pytest.skip("needs the research data in ../shared/data")
    return DATA


@pytest.fixture(scope="session")
def photo():
    return np.asarray(Image.open(ASTRONAUT))


@pytest.fixture(scope="session")
def analyzer():
    return facefit.Analyzer(threads=1)


@pytest.fixture(scope="session", params=["default", "accurate", "ccr"])
def each_analyzer(request):
    return facefit.Analyzer(request.param, threads=1)


@pytest.fixture(scope="session")
def face(analyzer, photo):
    return analyzer(photo)[0]


@pytest.fixture(autouse=True)
def fresh_jobs():
    """Some tests register estimators, which an analyzer kept from another job would lack."""
    analyzer_for.cache_clear()


@pytest.fixture
def facefit_command(monkeypatch, capfd, tmp_path):
    """Runs the command in this process, from a scratch folder. Gives its exit code, output and errors."""
    from facefit.cli.main import main

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("facefit.runtime.kernel._announce_compiling", lambda: None)

    def run(*arguments):
        monkeypatch.setattr("sys.argv", ["facefit", *map(str, arguments)])
        with pytest.raises(SystemExit) as ending:
            main()
        return ending.value.code, *capfd.readouterr()

    return run
