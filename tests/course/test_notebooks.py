"""Every notebook under papermill, as saved, and from an installed wheel."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import papermill
import pytest
from helpers import ROOT, WORDS, assert_clean, build_model, recipe_of, timeless
from transformers import DistilBertConfig, DistilBertForSequenceClassification, PreTrainedTokenizerFast

import llmrl_nb as rl
from llmrl_nb.settings.notebook_cells import declared
from llmrl_nb.settings.profiles import PROFILES
from llmrl_nb.sweeps.plan import read_plan

NOTEBOOKS = sorted(ROOT.glob("notebooks/*.ipynb"))
each_notebook = pytest.mark.parametrize("notebook", NOTEBOOKS, ids=lambda path: path.stem)
STANDARD = {"profile", "seed", "model", "algorithm", "updates", "device", "overrides", "run_dir", "lesson", "retrain"}


def execute(notebook, **parameters):
    return papermill.execute_notebook(notebook, "out.ipynb", {"run_dir": "run"} | parameters, progress_bar=False)


@pytest.fixture(scope="session")
def tiny_encoder(tmp_path_factory):
    """Stands in for lesson 13's judge, and for its reward model's encoder."""
    folder = tmp_path_factory.mktemp("encoder")
    PreTrainedTokenizerFast.from_pretrained(build_model(folder), pad_token="<unk>").save_pretrained(folder)
    config = DistilBertConfig(vocab_size=len(WORDS), dim=16, hidden_dim=32, n_layers=2, n_heads=2)
    DistilBertForSequenceClassification(config).save_pretrained(folder)
    return folder.as_posix()


@each_notebook
def test_smoke_profile_twice_in_one_kernel(notebook, tiny_folder, tiny_encoder):
    twice = nbformat.read(notebook, as_version=4)
    twice.cells[2].source += f"\nprofile = 'smoke'\nmodel = {tiny_folder()!r}"
    for cell in twice.cells:
        cell.source = re.sub(r'(?<=")distilbert/distilbert[\w-]+', tiny_encoder, cell.source)
    twice.cells += [nbformat.v4.new_code_cell(cell.source) for cell in twice.cells if cell.cell_type == "code"]
    assert_clean(papermill.execute_notebook(twice, None, progress_bar=False))
    first, second = (rl.load_run(f"runs/{notebook.stem}-00{number}/main") for number in (1, 2))
    assert first.finished and timeless(first).equals(timeless(second))


@pytest.mark.slow
@each_notebook
def test_gpu_profile_with_a_tiny_model(notebook, tiny_folder):
    own = {"data_dir": str(ROOT / "data/practice")} if "data_dir" in declared(notebook) else {}
    overrides = {"train.eval_episodes": 4, "algorithm.episodes": 8, "agent.device": "cpu"}
    execute(notebook, profile="gpu", model=tiny_folder(), updates=1, lesson=False, overrides=overrides, **own)
    assert len(rl.load_run("run/main").metrics) == 1


@each_notebook
def test_saved_with_the_outputs_of_a_laptop_run(notebook):
    saved, text = nbformat.read(notebook, as_version=4), notebook.read_text(encoding="utf-8")
    assert_clean(saved)
    assert all(cell.execution_count for cell in saved.cells if cell.cell_type == "code")
    assert "injected-parameters" not in text and "widgets" not in saved.metadata
    assert not re.search(r"/(home|root|tmp|work|Users)/", re.sub(r"[A-Za-z0-9+/=]{200,}", "", text))
    assert len(text) < 1.5e6
    may_report = ("07", "11")  # which plant faults
    assert "image/png" in text and ("After update" in text) == (notebook.stem[:2] in may_report)
    assert set(declared(notebook)) >= STANDARD


@each_notebook
@pytest.mark.parametrize("profile", PROFILES)
def test_every_profile_takes_every_algorithm_and_mode(notebook, profile):
    for algorithm in ("PPO", "GRPO", "REINFORCE"):
        for mode in ("choose", "direct", "reason"):
            settings = recipe_of(notebook.stem, {"profile": profile, "algorithm": algorithm, "mode": mode, "seed": 4})
            assert (type(settings.algorithm).__name__, settings.agent["mode"]) == (algorithm, mode)
            assert settings.agent["seed"] == settings.train["seed"] == 4


def test_lesson_06_keeps_gsm8ks_test_set_unseen_and_scores_your_own_test_file():
    assert recipe_of("06_gsm8k", {}).task["split"] == "validation"
    assert recipe_of("06_gsm8k", {"data_dir": str(ROOT / "data/practice")}).task["split"] == "test"


@pytest.mark.parametrize(
    "overrides",
    ["algorithm.lr: 3e-5", "{algorithm: {lr: 3e-5}}", {"algorithm.lr": "3e-5"}, {"algorithm": {"lr": 3e-5}}],
)
def test_overrides_as_text_or_a_dict(overrides):
    assert recipe_of("02_blackjack", {"overrides": overrides}).algorithm.lr == 3e-5


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"profile": "labtop"}, "Did you mean 'laptop'"),
        ({"algorithm": "gpro"}, "Did you mean 'grpo'"),
        ({"mode": "chose"}, "Did you mean 'choose'"),
        ({"updates": -1}, "updates must be"),
        ({"overrides": {"lr": 1}}, "Did you mean 'algorithm.lr'"),
        ({"overrides": {"agent.histroy": 1}}, "Did you mean 'history'"),
        ({"overrides": {"task.system_promt": ""}}, "Did you mean 'system_prompt'"),
        ({"overrides": "algorithm.lr=1"}, "name: value"),
    ],
)
def test_bad_parameters(parameters, message):
    with pytest.raises(ValueError, match=message):
        recipe_of("02_blackjack", parameters)


def test_plain_papermill_refuses_a_misspelt_parameter_before_any_model_loads():
    command = [sys.executable, "-m", "papermill", NOTEBOOKS[0], "out.ipynb", "-p", "sede", "1", "-p", "model", "./none"]
    result = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace", check=False)
    assert result.returncode == 1
    assert "Unknown notebook parameter 'sede'. Did you mean 'seed'?" in result.stderr
    assert not Path("runs").exists()


def test_every_saved_run_opens():
    folders = [path.parent for path in ROOT.glob("data/runs/**/config.json")]
    assert len(folders) >= 9
    for folder in folders:
        run, cell = rl.load_run(folder), json.loads((folder.parent / "cell.json").read_text(encoding="utf-8"))
        assert len(run.metrics) == run.config["train"]["updates"]
        assert run.metrics.empty or run.summary["env_steps"] == max(run.metrics["env_steps"])
        if run.config["task"]["name"] in rl.tasks.TASKS:  # any other is made by its notebook
            assert run.load_task().settings["name"] == run.config["task"]["name"]
        assert re.fullmatch("[0-9a-f]{12}", cell["commit"])
        assert (ROOT / "data/sweeps" / cell["sweep_file"]).is_file()
    assert sum(path.stat().st_size for path in ROOT.glob("data/**/*")) < 30e6


@pytest.mark.parametrize("file", sorted(ROOT.glob("data/sweeps/*.yaml")), ids=lambda path: path.stem)
def test_every_sweep_file_is_sound(file):
    assert read_plan(file, Path("out")).cells


@pytest.mark.slow
def test_the_published_reasoning_study_runs_with_a_tiny_model(tiny_folder):
    small = {"model": tiny_folder(), "device": "cpu", "updates": 1, "train.eval_episodes": 2, "task.max_steps": 6}
    cells = read_plan(ROOT / "data/sweeps/reasoning_3b.yaml", Path("out"), small).cells
    assert len(cells) == 18
    assert cells[-1].run({}) is None
    config = rl.load_run(cells[-1].folder / "main").config
    assert (config["agent"]["history"], config["algorithm"]["per"], config["train"]["warm_start"]) == (4, "token", 0)


def build_wheel():
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", "dist", ROOT]
    subprocess.run(build, check=True, capture_output=True)
    return str(next(Path("dist").glob("*.whl")))


def install_by_the_first_cell(source):
    """Into ./site, from a Python that cannot import the package. Returns a function that runs Python with it."""
    cell = nbformat.read(NOTEBOOKS[0], as_version=4).cells[1].source
    setup = cell.replace('install_from = ""', f"install_from = {source!r}")
    # The first two would spoil an isolated build, and pip reads the third's "0" as no isolation.
    into_site = {"PIP_TARGET": "site", "PIP_NO_DEPS": "1", "PIP_NO_BUILD_ISOLATION": "0"}
    subprocess.run([sys.executable, "-S", "-c", setup], env=os.environ | into_site, check=True)
    variables = os.environ | {"PYTHONPATH": str(Path("site").absolute())}

    def python(*arguments, **options):
        return subprocess.check_output([sys.executable, *arguments], env=variables, encoding="utf-8", **options)

    assert "_course" in python("-c", "from llmrl_nb.course_files import home; print(home())")
    return python


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_lesson_00_runs_alone_in_an_empty_folder(source):
    python = install_by_the_first_cell(build_wheel() if source == "wheel" else f"git+{ROOT.as_uri()}")
    Path("empty").mkdir()
    shutil.copy(NOTEBOOKS[0], "empty")
    python("-m", "papermill", NOTEBOOKS[0].name, "out.ipynb", "-p", "profile", "smoke", cwd="empty")
    assert_clean(nbformat.read("empty/out.ipynb", as_version=4))
    assert rl.load_run("empty/runs/00_first_agent-001/main").finished


def test_a_wheel_carries_the_course_and_init_copies_it_out(tiny_folder):
    python = install_by_the_first_cell(build_wheel())
    assert Path("site/etc/jupyter/jupyter_server_config.d/llmrl_nb.json").is_file()
    python("-m", "llmrl_nb", "init", "my course")
    copied = sorted(Path("my course/notebooks").glob("*.ipynb"))
    assert [path.name for path in copied] == [path.name for path in NOTEBOOKS]
    assert {page.name for page in Path("my course/docs").iterdir()} == {page.name for page in ROOT.glob("docs/*.md")}
    options = ["-p", "profile", "smoke", "-p", "model", tiny_folder(), "-p", "algorithm", "REINFORCE"]
    python("-m", "papermill", "02_blackjack.ipynb", "out.ipynb", *options, cwd="my course/notebooks")
    assert rl.load_run("my course/notebooks/runs/02_blackjack-001/main").config["algorithm"]["name"] == "REINFORCE"
    copied[0].write_text("my notes", encoding="utf-8")
    assert "Copied 0 files" in python("-m", "llmrl_nb", "init", "my course")
    assert copied[0].read_text(encoding="utf-8") == "my notes"
