"""Runs in other processes: stopped, killed, started twice at once, or on a cluster."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from support import ASTRONAUT, rows_of

from facefit.runtime import cores
from facefit.studies import workers

pytestmark = pytest.mark.skipif(os.name != "posix", reason="sends signals")
COMMAND = [sys.executable, "-m", "facefit", "run", "many", "-o", "out.csv"]


@pytest.fixture
def many(tmp_path, facefit_command):
    """A folder of photos, and the table that one worker makes of it."""
    (tmp_path / "many").mkdir()
    for index in range(240):
        os.link(shutil.copy(ASTRONAUT, tmp_path) if not index else tmp_path / ASTRONAUT.name, f"many/{index}.jpg")
    facefit_command("run", "many", "-o", "alone.csv", "--workers", 1)
    return Path("alone.csv").read_bytes()


def start_and_wait_for_some_parts(*arguments):
    command = [*COMMAND, *arguments]
    # A shell starts its background jobs deaf to Ctrl-C, and their children inherit that.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    process, deadline = subprocess.Popen(command, start_new_session=True, stderr=subprocess.PIPE), time.time() + 120
    signal.signal(signal.SIGINT, before)
    while len(list(Path(".out.csv.parts").glob("[!.]*.json"))) < 40:
        assert process.poll() is None and time.time() < deadline
        time.sleep(0.005)
    return process


@pytest.mark.parametrize("stop", ["Ctrl-C", "kill"])
def test_a_stopped_pool_resumes_with_the_rows_of_one_worker(facefit_command, many, analysed, stop):
    process = start_and_wait_for_some_parts("--workers", "2")
    os.killpg(process.pid, signal.SIGINT) if stop == "Ctrl-C" else process.kill()
    assert b"Traceback" not in process.communicate(timeout=60)[1]  # The pipe closes only when every worker has gone.
    analysed.clear()
    assert process.returncode != 0 and facefit_command("run", "many", "-o", "out.csv", "--workers", 1)[0] == 0
    assert Path("out.csv").read_bytes() == many and 0 < len(analysed) <= 200 and not Path(".out.csv.parts").exists()


def test_a_cluster_gives_the_same_rows_though_a_worker_is_killed(many):
    distributed = pytest.importorskip("distributed")
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster:
        process = start_and_wait_for_some_parts("--cluster", cluster.scheduler_address)
        os.kill(cluster.workers[0].pid, signal.SIGKILL)
        assert process.wait(timeout=120) == 0
    assert Path("out.csv").read_bytes() == many


def test_a_lost_scheduler_gets_one_line(many):
    distributed = pytest.importorskip("distributed")
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, **local) as cluster:
        process = start_and_wait_for_some_parts("--cluster", cluster.scheduler_address)
        cluster.sync(cluster.scheduler.close)
        line = process.communicate(timeout=120)[1].decode()
    assert process.returncode == 1 and "Dask cluster was lost" in line and line.count("\n") == 1, line


def test_a_cluster_without_facefit_gets_one_line(facefit_command, monkeypatch):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setattr(workers, "find_spec", {}.get)
    with distributed.LocalCluster(
        n_workers=1, host="127.0.0.1", dashboard_address=None, processes=False, protocol="tcp"
    ) as cluster:
        code, _, err = facefit_command("run", ASTRONAUT, "-o", "out.csv", "--cluster", cluster.scheduler_address)
    assert code == 1 and err.count("\n") == 1 and "install facefit" in err


@pytest.mark.parametrize("seed", range(int(os.environ.get("FACEFIT_RACES", "2"))))
def test_runs_that_race_and_are_killed_end_in_the_table_of_one(facefit_command, many, seed):
    rng, running = np.random.default_rng(seed), []
    for _ in range(3):
        command = [*COMMAND, "--workers", str(rng.integers(1, 3))]
        running.append(subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE))
        time.sleep(rng.uniform(0, 1.5))
    for process in running:
        if is_killed := rng.random() < 0.5:
            time.sleep(rng.uniform(0, 2.5))
            process.kill()
        errors = process.communicate(timeout=120)[1]
        assert is_killed or process.returncode == 0 or errors.startswith(b"facefit: out.csv: is in use")
    assert not Path("out.csv").exists() or Path("out.csv").read_bytes() == many
    assert facefit_command("run", "many", "-o", "out.csv")[0] == 0
    assert Path("out.csv").read_bytes() == many and not list(Path().glob(".*"))


def test_a_file_that_kills_its_worker_is_named_and_the_rest_go_on(facefit_command, many, monkeypatch):
    Path("hook").mkdir()
    Path("hook/sitecustomize.py").write_text(
        "import os, sys\n"
        "sys.addaudithook(lambda event, what: event == 'open' and str(what[0]).endswith('/7.jpg') and os._exit(9))"
    )
    with monkeypatch.context() as patch:
        patch.setenv("PYTHONPATH", str(Path("hook").absolute()), prepend=os.pathsep)
        code, _, err = facefit_command("run", "many", "-o", "out.csv", "--workers", 2)
    assert code == 1 and "many/7.jpg: the worker that read it died" in err and len(rows_of("out.csv")) == 239
    assert facefit_command("run", "many", "-o", "out.csv")[0] == 0 and Path("out.csv").read_bytes() == many


def test_workers_follow_a_containers_quota_and_windows_limit(monkeypatch):
    import loky

    monkeypatch.setattr(loky.backend.context, "_cpu_count_cgroup", lambda _: 1)
    assert cores._cores.__wrapped__() == 1
    sizes = []
    monkeypatch.setattr(workers, "ProcessPoolExecutor", lambda size, **_: sizes.append(size) or open(os.devnull))  # noqa: SIM115, PTH123
    monkeypatch.setattr(workers, "sys", type("Windows", (), {"platform": "win32"}))
    assert not list(workers.each_done(abs, [], 128, None)) and sizes == [60]
