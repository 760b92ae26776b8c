"""Kills at random moments, a disk that really fills, and memory over a long run."""

import os
import random
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
import torch
from helpers import DEFAULT_MODEL, final_weights, script, timeless

import llmrl_nb as rl
from llmrl_nb.runs.recorder import Recorder

pytestmark = pytest.mark.slow


def assert_identical(a, b):
    assert torch.equal(final_weights(a), final_weights(b))
    assert timeless(rl.load_run(a)).equals(timeless(rl.load_run(b)))


def kill_soon_after_it_starts_writing(command, folder, delay):
    def stamp():
        return [path.stat().st_mtime_ns for path in (folder, folder / "metrics.jsonl") if path.exists()]

    old = stamp()
    with subprocess.Popen(command) as process:
        while stamp() == old and process.poll() is None:
            time.sleep(0.01)
        time.sleep(delay)
        assert process.poll() is None, "the run ended before it could be killed"
        for victim in [*psutil.Process(process.pid).children(recursive=True), process]:
            victim.kill()


@pytest.mark.parametrize(("processes", "kills"), [(1, 20), (2, 3)])
def test_kills_at_random_moments(tiny_folder, tmp_path, processes, kills):
    whole, broken = (script(tiny_folder(), tmp_path / name, "horizon", 150, processes) for name in ("whole", "broken"))
    subprocess.run(whole, check=True)
    rng, saved = random.Random(0), []
    for _ in range(kills):
        kill_soon_after_it_starts_writing(broken, tmp_path / "broken", rng.uniform(0, 0.6))
        latest = sorted(path.name for path in tmp_path.glob("broken/checkpoints/update-*"))[-1:]
        assert latest >= saved
        saved = latest
    subprocess.run(broken, check=True)
    assert_identical("whole", "broken")


def test_the_default_model_resumes_exactly(tmp_path):
    whole, broken = (script(DEFAULT_MODEL, tmp_path / name, "horizon", 8) for name in ("whole", "broken"))
    subprocess.run(whole, check=True)
    with subprocess.Popen(broken) as process:
        while not Path("broken/checkpoints/update-000004").exists() and process.poll() is None:
            time.sleep(0.05)
        process.kill()
    subprocess.run(broken, check=True)
    assert_identical("whole", "broken")


@pytest.mark.skipif(sys.platform != "linux" or os.geteuid() != 0, reason="mounts a small disk, which takes root")
def test_a_disk_that_fills(tiny_folder, tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=300k", "tmpfs", disk], check=True)
    try:
        command = script(tiny_folder(), disk / "run", "horizon", 8)
        assert "No space left" in subprocess.run(command, capture_output=True, encoding="utf-8", check=False).stderr
        assert rl.load_run(disk / "run").load_agent()
        subprocess.run(["mount", "-o", "remount,size=20m", disk], check=True)
        subprocess.run(command, check=True)
        subprocess.run(script(tiny_folder(), tmp_path / "whole", "horizon", 8), check=True)
        assert_identical("whole", disk / "run")
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)


@pytest.mark.parametrize("wording", ["words", "numbers"])  # numbers never repeat, so they fill every cache
def test_memory_stays_flat_over_ten_times_the_usual_updates(tiny, monkeypatch, wording):
    sizes, log = [], Recorder.log
    monkeypatch.setattr(Recorder, "log", lambda *args: sizes.append(psutil.Process().memory_info().rss) or log(*args))
    agent, task = rl.Agent(tiny, history=2), rl.make_task("cartpole", wording=wording)
    run = rl.train(agent, task, rl.PPO(episodes=4, horizon=32, kl=0.01), 600, eval_episodes=4, progress=False)
    print(f"{wording}: {sizes[59] / 1e6:.0f} MB at update 60, and {sizes[-1] / 1e6:.0f} MB at 600")
    assert max(sizes[60:]) - sizes[59] < 60e6
    assert len(run.checkpoints) == 2
