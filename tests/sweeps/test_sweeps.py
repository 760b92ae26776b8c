import json
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path
from unittest.mock import patch

import nbformat
import psutil
import pytest
from helpers import ROOT, Lamp, stopping_at

import llmrl_nb as rl
from llmrl_nb.__main__ import main
from llmrl_nb.runs.files import write_json
from llmrl_nb.sweeps import execute, local, run_sweep, slurm
from llmrl_nb.sweeps.cell import SweepChanged
from llmrl_nb.sweeps.plan import read_plan

CLEAN = """notebook: 02_blackjack
parameters:
  algorithm.lr: 3e-5
  updates: None
arms:
  ppo: {algorithm: PPO}
  grpo:
    algorithm: grpo
    overrides: {algorithm: {group_size: 2}}
grid:
  seed: [0, 1]
  agent.history: 1
"""
BODY = """
import os, pathlib, time
folder = pathlib.Path(run_dir)
began = time.time()
time.sleep(1)
with open(folder / "calls.txt", "a") as file:
    print(began, time.time(), os.environ["OMP_NUM_THREADS"], repr(word), file=file)
assert seed != 1 or (folder / "mended").exists(), "seed 1 is cursed"
"""


def plan(text):
    Path("sweep.yaml").write_bytes(text.encode())
    return read_plan(Path("sweep.yaml"), Path("out"))


@pytest.fixture
def toy():
    """A sweep of a notebook that loads no model."""
    parameters = nbformat.v4.new_code_cell("seed = 0\nword = ''\nrun_dir = None", metadata={"tags": ["parameters"]})
    notebook = nbformat.v4.new_notebook(cells=[parameters, nbformat.v4.new_code_cell(BODY)])
    notebook.metadata["kernelspec"] = {"name": "python3", "display_name": "Python 3", "language": "python"}
    nbformat.write(notebook, "toy.ipynb")
    text = "notebook: toy.ipynb\narms: {'../a {b}': {word: \"é'; $(x) #\"}}\ngrid: {seed: [0, 1, 2]}\n"
    Path("toy.yaml").write_text(text, encoding="utf-8")
    return ["sweep", "toy.yaml", "--out", "my {runs}"]


def test_a_file_as_people_type_it():
    cells = plan(CLEAN).cells
    assert [cell.name for cell in cells[:2]] == ["ppo,agent.history=1/seed=0", "grpo,agent.history=1/seed=0"]
    overrides = {"algorithm.lr": 3e-5, "algorithm.group_size": 2, "agent.history": 1}
    assert cells[3].parameters == {
        "lesson": False,
        "updates": None,
        "algorithm": "grpo",
        "seed": 1,
        "overrides": overrides,
    }
    assert plan("\ufeff" + CLEAN.replace("\n", "  \r\n\r\n")).cells == cells


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("grid:", "gird:", "line 10, gird.*Did you mean 'grid'"),
        ("02_blackjack", "02_blakjack", "notebook.*Did you mean '02_blackjack'"),
        ("updates:", "update:", "parameters.*Did you mean 'updates'"),
        ("algorithm.lr", "algorithm.lrr", "Did you mean 'lr'"),
        ("PPO", "pop", "ppo.*Unknown algorithm"),
        ("group_size: 2", "group_size: 1", "grpo.*group of one"),
        ("[0, 1]", "[0, 0]", "share the folder"),
        ("[0, 1]", "0, 1", r"grid.*\[0, 1, 2\]"),
        ("[0, 1]", "[]", "grid.seed: This makes 0 runs"),
        ("[0, 1]", str(list(range(5001))), "10,002 runs.*to 10,000"),
        ("[0, 1]", "[0, 1", r"line \d+"),
        ("  grpo:", "  ppo:", "line 7.*'ppo' is given twice"),
        ("{algorithm: PPO}", "PPO", "arms.ppo.*pairs"),
        ("{algorithm: PPO}", "{seed: 3}", "both by the arm and by the grid"),
        ("updates: None", "run_dir: x", "--out"),
        ("grid:", "slurm: {minuts: 5}\ngrid:", "slurm.*Did you mean 'minutes'"),
        ("grid:", "parallel: 0\ngrid:", "parallel"),
    ],
)
def test_mistakes_name_the_file_and_the_key(old, new, message):
    with pytest.raises(ValueError, match=f"sweep.yaml, .*{message}"):
        plan(CLEAN.replace(old, new))


@pytest.mark.parametrize("file", sorted(ROOT.glob("data/sweeps/*.yaml")), ids=lambda file: file.stem)
def test_the_shipped_sweeps_pass_a_dry_run(file, capsys):
    assert main(["sweep", str(file), "--dry-run"]) == 0
    assert "start " in capsys.readouterr().out
    assert not Path("runs").exists()


@pytest.mark.parametrize(("asked", "threads"), [("1", "1"), ("3", "3"), ("16", "8"), ("", "8"), ("0", "1")])
def test_a_run_has_no_more_threads_than_the_user_allows(monkeypatch, asked, threads):
    monkeypatch.setenv("OMP_NUM_THREADS", asked)
    assert local.slots(2, cores=16, gpus=[])[0] == {"OMP_NUM_THREADS": threads, "MKL_NUM_THREADS": threads}


def test_cores_and_gpus_are_shared_out(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    shares = local.slots(3, cores=16, gpus=["4", "7"])
    assert [(s["OMP_NUM_THREADS"], s["CUDA_VISIBLE_DEVICES"]) for s in shares] == [("5", "4"), ("5", "7"), ("5", "4")]
    assert local.slots(4, cores=2, gpus=[])[0] == {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}


def test_one_failure_stops_nothing_and_a_second_go_does_only_what_is_left(toy, capsys):
    def calls():
        return [path.read_text(encoding="utf-8").splitlines() for path in sorted(Path(toy[-1]).rglob("calls.txt"))]

    assert main([*toy, "--parallel", "2"]) == 1
    assert "FAILED: AssertionError: seed 1 is cursed" in capsys.readouterr().out
    assert len(list(Path(toy[-1]).glob("*/*/notebook.ipynb"))) == 3
    spans = [tuple(map(float, lines[0].split()[:2])) for lines in calls()]
    assert max(sum(start <= moment < end for start, end in spans) for moment, _ in spans) <= 2
    assert calls()[0][0].endswith(repr("é'; $(x) #"))
    (next(Path(toy[-1]).glob("*/seed=1")) / "mended").touch()
    assert main(toy) == 0
    assert list(map(len, calls())) == [1, 2, 1]
    Path("toy.yaml").write_text(Path("toy.yaml").read_text(encoding="utf-8").replace("é", "e"), encoding="utf-8")
    assert main(toy) == 2
    assert "other settings: word was" in capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.skipif("sys.platform == 'win32'", reason="submitit needs Unix signals")
def test_the_submitit_path_with_its_local_executor(toy):
    found = read_plan(Path("toy.yaml"), Path("out"))
    endings = {
        cell.folder.name: error
        for cell, error in slurm.run_cells(found.cells[:2], 2, found.slurm, Path("out").absolute(), "local")
    }
    assert endings["seed=0"] is None and "cursed" in endings["seed=1"]
    assert json.loads((found.cells[0].folder / "cell.json").read_text(encoding="utf-8"))["finished"]


def edit_toy(old, new):
    notebook = Path("toy.ipynb")
    notebook.write_text(notebook.read_text(encoding="utf-8").replace(old, new), encoding="utf-8")


def test_an_edited_notebook_is_not_pooled_with_its_old_runs(toy, capsys):
    def sweep(seeds, *flags):
        Path("toy.yaml").write_text(f"notebook: toy.ipynb\ngrid: {{seed: {seeds}}}", encoding="utf-8")
        return main([*toy, *flags])

    assert sweep([0]) == 0
    edit_toy("time.sleep(1)", "time.sleep(1)  # only a comment")
    assert sweep([0, 2], "--dry-run") == 0
    edit_toy("time.sleep(1)", "time.sleep(0)")
    for seeds in ([0, 2], [2]):
        assert sweep(seeds) == 2
        assert re.search("the code of toy.ipynb has changed.*--out.*--accept-changes", capsys.readouterr().err)
    assert sweep([0], "--accept-changes") == 0
    record = json.loads(Path("my {runs}/toy/seed=0/cell.json").read_text(encoding="utf-8"))
    assert record["changes"] == ["the code of toy.ipynb has changed"]


def as_if_finished(cell, **record):
    cell.folder.mkdir(parents=True)
    asked = {"notebook": cell.notebook.name, "parameters": cell.parameters, "inputs": cell.inputs}
    write_json(cell.folder / "cell.json", asked | {"finished": True} | record)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("episodes: 32", "episodes: 16", "algorithm.episodes was 32 and is now 16"),
        ("train.updates: 14", "", "train.updates was 14 and is now 'unset'"),
        ("all:", "all:\n  algorithm.kl: 0.1", "algorithm.kl was 'unset' and is now 0.1"),
        ("name: grpo", "name: dapo", "algorithm.name was 'grpo' and is now 'dapo'"),
    ],
)
@pytest.mark.parametrize("seed", [0, 1])
def test_an_edited_profile_is_refused_for_an_old_seed_and_a_new_one(old, new, message, seed):
    profiles = Path(shutil.copytree(ROOT / "data/profiles", "data/profiles"), "00_first_agent.yaml")
    text = f"notebook: {ROOT / 'notebooks/00_first_agent.ipynb'}\ngrid:\n  seed: "
    as_if_finished(plan(f"{text}0").cells[0])
    plan(f"{text}{seed}")
    assert run_sweep(Path("sweep.yaml"), Path("out"), dry_run=True) == 0
    profiles.write_text(profiles.read_text(encoding="utf-8").replace(old, new), encoding="utf-8")
    with pytest.raises(SweepChanged, match=message):
        run_sweep(Path("sweep.yaml"), Path("out"), dry_run=True)


def test_a_record_of_the_last_release_is_still_compared():
    record = json.loads((ROOT / "data/runs/cartpole/grpo/seed=0/cell.json").read_text(encoding="utf-8"))
    cell = read_plan(ROOT / "data/sweeps/cartpole.yaml", Path("out")).cells[0]
    as_if_finished(cell, parameters=record["parameters"], inputs={"profile": record["inputs"]["profile"]})
    assert cell.finished()
    cell.inputs["settings"]["algorithm.kl"] = 0.1
    with pytest.raises(SweepChanged, match=r"algorithm.kl was 0.0 and is now 0.1"):
        cell.finished()


def test_extend_permits_more_updates_and_nothing_else():
    def cell(parameters):
        Path("s.yaml").write_text(f"notebook: 02_blackjack\nparameters: {parameters}", encoding="utf-8")
        return read_plan(Path("s.yaml"), Path("out"), {"train.extend": True}).cells[0]

    as_if_finished(cell({"updates": 1}))
    assert not cell({"updates": 2}).finished()
    with pytest.raises(SweepChanged, match="seed was None and is now 4"):
        cell({"updates": 2, "seed": 4}).finished()


def test_only_the_named_arms_are_run(capsys):
    plan("notebook: 02_blackjack\narms: {first: , second: , third: }")
    assert main(["sweep", "sweep.yaml", "--dry-run", "--arms", "third", "first"]) == 0
    assert re.findall(r"start +(\w+)/", capsys.readouterr().out) == ["first", "third"]
    assert main(["sweep", "sweep.yaml", "--arms", "secnod"]) == 2
    assert "Did you mean 'second'" in capsys.readouterr().err
    assert not Path("runs").exists()


def two_legs():
    text = 'notebook: 02_blackjack\narms: {first: , second: {train.start_from: "{out}/first/run/main"}}'
    first, second = plan(text).cells
    second.folder.mkdir(parents=True)
    write_json(second.folder / "cell.json", {"parameters": second.parameters, "notebook": second.notebook.name})
    return first, second


def test_an_arm_can_start_from_another_wherever_the_sweep_is_run():
    first, second = two_legs()
    given = execute.parameters_for(second.folder)
    assert Path(given["overrides"]["train.start_from"]) == first.folder / "main"


def test_an_arm_does_not_start_from_one_that_broke_off(tiny):
    first, second = two_legs()

    def train_first():
        rl.train(rl.Agent(tiny), Lamp(), rl.PPO(episodes=4), 2, run_dir=first.folder / "main", eval_episodes=2)

    with stopping_at(1), pytest.raises(KeyboardInterrupt):
        train_first()
    assert "has not finished" in second.run({})
    train_first()
    assert execute.parameters_for(second.folder)["run_dir"] == str(second.folder)


@pytest.mark.slow
def test_a_sweep_trains_its_runs_on(tiny_folder, capsys):
    def sweep(updates, *flags):
        parameters = {"profile": "smoke", "model": tiny_folder(), "updates": updates}
        Path("s.yaml").write_text(json.dumps({"notebook": "00_first_agent", "parameters": parameters}), "utf-8")
        return main(["sweep", "s.yaml", *flags])

    assert (sweep(1), sweep(2)) == (0, 2)
    assert "--extend" in capsys.readouterr().err
    assert (sweep(2, "--extend"), sweep(2)) == (0, 0)
    assert rl.load_run("runs/s/00_first_agent/run/main").config["extended_from"] == [1]


def test_killing_a_sweep_outright_kills_its_kernel(toy):
    edit_toy("time.sleep(1)", "(folder / 'pid').write_text(str(os.getpid())); time.sleep(300)")
    with subprocess.Popen([sys.executable, "-m", "llmrl_nb", *toy]) as sweep:
        while not any(file.read_text(encoding="utf-8") for file in Path().glob("my*/*/*/pid")):
            assert sweep.poll() is None
            time.sleep(0.2)
        family = psutil.Process(sweep.pid).children(recursive=True)
        sweep.kill()
    assert len(family) >= 2
    _, survivors = psutil.wait_procs(family, timeout=10)
    assert [process for process in survivors if process.status() != psutil.STATUS_ZOMBIE] == []


def test_a_setting_that_is_added_as_null_is_a_change():
    as_if_finished(plan("notebook: 01_cartpole\nparameters: {model: null}").cells[0])
    assert plan("notebook: 01_cartpole").cells[0].finished()
    with pytest.raises(SweepChanged, match=r"agent.lora_layers was 'unset' and is now None"):
        plan("notebook: 01_cartpole\nparameters: {agent.lora_layers: null}").cells[0].finished()


def test_a_missing_notebook_of_ones_own_is_not_replaced_by_the_courses():
    with pytest.raises(ValueError, match="Unknown notebook 'mine/02_blackjack"):
        plan("notebook: mine/02_blackjack.ipynb")


def test_a_sweep_in_a_copy_uses_that_copy_from_any_folder(monkeypatch):
    main(["init", "copy"])
    profile, sweep = Path("copy/data/profiles/02_blackjack.yaml").resolve(), Path("copy/mine.yaml")
    profile.write_text("all: {task.name: blackjack, algorithm.name: ppo}\nlaptop: {train.updates: 7}", encoding="utf-8")
    sweep.write_text("notebook: 02_blackjack", encoding="utf-8")
    (cell,) = read_plan(sweep, Path("out")).cells
    assert cell.inputs["settings"]["train.updates"] == 7
    assert profile_in_kernel(monkeypatch, cell.notebook, "02_blackjack") == profile


def test_a_kernel_takes_the_profiles_beside_its_notebook(monkeypatch):
    for folder in (Path(), Path("study")):
        folder.mkdir(exist_ok=True)
        (folder / "mine.yaml").touch()
    assert profile_in_kernel(monkeypatch, Path("study/a.ipynb").resolve(), "mine") == Path("study/mine.yaml").resolve()


def profile_in_kernel(monkeypatch, notebook, name):
    """The file that a process finds, in the environment that a sweep gives its kernel."""
    code = f"from llmrl_nb.settings.profiles import find_profiles; print(find_profiles({name!r}).resolve())"
    found = []

    def in_place_of_papermill(*_, **__):
        found.append(subprocess.check_output([sys.executable, "-P", "-c", code], env=os.environ, encoding="utf-8"))

    monkeypatch.setattr(execute.papermill, "execute_notebook", in_place_of_papermill)
    monkeypatch.setattr(execute, "die_with", lambda _: None)
    monkeypatch.setattr(execute, "parameters_for", lambda _: {})
    with patch.dict(os.environ):
        execute.main(str(notebook), "out", "0")
    return Path(found[0].strip())
