"""The viewers in a real JupyterLab. Set SCREENSHOTS to a folder to keep pictures, in both themes."""

import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path
from shutil import which
from urllib.error import URLError
from urllib.request import urlopen

import nbformat
import pytest
from helpers import MARKUP, ROOT, free_port
from nbconvert import HTMLExporter
from playwright.sync_api import expect, sync_playwright

pytestmark = pytest.mark.skipif(not which("chromium"), reason="needs chromium on the PATH")
PATH = Path("notebooks/00_first_agent.ipynb")  # the one that `llmrl-nb lab` opens
CELLS = {
    "train": """
import llmrl_nb as rl
from lessons.grounding.buttons import Buttons
from lessons.reasoning.box import ThoughtBox
from lessons.shared.asking import QuestionBox
from llmrl_nb.episodes import Turn

task = rl.make_task("cartpole")
run = rl.train(rl.Agent(MODEL), task, rl.PPO(episodes=8), 2, eval_episodes=3)
rl.watch(run)""",
    "long": """
class Balancer:
    def act(self, task, episodes, greedy=False):
        return [Turn(e.observation, int(e.observation @ [0.02, 0.1, 1, 0.5] > 0)) for e in episodes]

rl.watch(rl.evaluate(Balancer(), task, 1).episodes)""",
    "short": """
one_step = rl.make_task("babyai", distractors=3, max_steps=1, wording="short")
episodes = rl.evaluate(rl.Agent(MODEL), one_step, 2).episodes
episodes[0].turns[0].reply = episodes[0].turns[0].thought = MARKUP
episodes[1].turns[0].action, episodes[1].turns[0].reply = None, "the invalid reply"
rl.watch(episodes)""",
    "credit": "played = run.episodes()\nplayed[0].turns[0].reply = MARKUP\nrl.watch_credit(played)",
    "change": """
writer, fresh = rl.Agent(MODEL, "write"), rl.Agent(MODEL, "write")
rows = [{"prompt": f"left {number}", "answer": MARKUP} for number in range(50)]
prompts = rl.PromptTask(rows, rewards=[lambda reply: len(reply) / 50], reply_tokens=12)
written = rl.train(writer, prompts, rl.GRPO(lr=0.02), 2, eval_episodes=3, progress=False)
display(rl.watch(written), rl.watch_change(written.episodes("before"), fresh, writer))""",
    "thought": "ThoughtBox('A room.', ['left', 'right'], lambda text: [0.2, 0.8] if text else [1, 0], [''])",
    "buttons": "Buttons(rl.make_task('babyai'))",
    "asking": "QuestionBox(fresh, writer, 'red')",
}


@pytest.fixture
def lab(tmp_path, monkeypatch):
    """The address of `llmrl-nb lab`, serving the test's folder."""
    (tmp_path / "notebooks").mkdir()
    for name in ("JUPYTER_CONFIG_DIR", "JUPYTER_RUNTIME_DIR"):
        monkeypatch.setenv(name, str(tmp_path / name))
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "notebooks"), prepend=os.pathsep)  # for the lessons' widgets
    port = free_port()
    options = ["--no-browser", "--allow-root", "--ip=127.0.0.1", f"--port={port}", "--IdentityProvider.token=test"]
    with subprocess.Popen([sys.executable, "-m", "llmrl_nb", "lab", "--expose-app-in-browser", *options]) as server:
        for _ in range(240):
            try:
                urlopen(f"http://127.0.0.1:{port}/api").close()
                break
            except URLError:
                time.sleep(0.5)
        yield f"http://127.0.0.1:{port}/?token=test"
        server.terminate()


@pytest.fixture
def page():
    expect.set_options(timeout=120_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=which("chromium"))
        page = browser.new_page(viewport={"width": 1280, "height": 6000})  # tall, so that every cell is drawn
        page.set_default_timeout(120_000)
        yield page


def command(page, name, **arguments):
    page.evaluate("([name, own]) => { jupyterapp.commands.execute(name, own) }", [name, arguments])


def set_slider(viewer, label, value):
    readout = viewer.locator(".widget-slider", has_text=label).locator(".widget-readout")
    readout.fill(str(value))
    readout.press("Enter")


def photograph(page, name):
    for theme in ("Dark", "Light") if os.environ.get("SCREENSHOTS") else ():
        command(page, "apputils:change-theme", theme=f"JupyterLab {theme}")
        expect(page.locator("body")).to_have_attribute("data-jp-theme-name", f"JupyterLab {theme}")
        expect(page.locator("#jupyterlab-splash")).to_have_count(0)
        page.screenshot(path=Path(os.environ["SCREENSHOTS"], f"{name}-{theme.lower()}.png"))


def test_the_viewers_live_and_then_saved_and_reopened_with_a_new_kernel(lab, page, tiny_folder):
    sources = [text.replace("MODEL", repr(tiny_folder())).replace("MARKUP", repr(MARKUP)) for text in CELLS.values()]
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source.strip()) for source in sources])
    notebook.metadata["kernelspec"] = {"name": "python3", "display_name": "Python 3", "language": "python"}
    nbformat.write(notebook, PATH)
    page.on("dialog", lambda dialog: dialog.accept() if dialog.type == "beforeunload" else pytest.fail("A script ran"))
    page.goto(lab)
    status = page.locator(".jp-StatusBar-Widget, #jp-bottom-panel").first
    expect(status).to_contain_text("Idle")
    command(page, "notebook:run-all-cells")
    outputs = (page.locator(".jp-OutputArea").nth(n) for n in range(len(CELLS)))
    train, long, short, credit, change, thought, buttons, asking = outputs

    buttons.get_by_role("button", name="turn left").click()
    expect(buttons).to_contain_text("Step 2")
    asking.locator("textarea").fill("red " * 300)
    asking.get_by_role("button", name="Ask both").click()
    expect(asking).to_contain_text("Shorten the prompt")
    asking.locator("textarea").fill("left 7")
    asking.get_by_role("button", name="Ask both").click()
    expect(asking.locator("pre")).to_have_count(2)
    thought.locator("input").fill("the other way")
    thought.locator("input").press("Enter")
    expect(thought).to_contain_text("80.0% right")
    train.get_by_label("Show").select_option("invalid replies")
    expect(train).to_contain_text("There are no invalid replies.")
    expect(train.get_by_role("button", name="Forward")).to_be_hidden()
    train.get_by_label("Show").select_option("all episodes")
    expect(train).to_contain_text("Before: return")
    first_picture = train.get_by_alt_text("The environment at turn 1", exact=True).first
    earlier_picture = first_picture.get_attribute("src")
    train.get_by_label("Episode").select_option(index=2)
    expect(first_picture).not_to_have_attribute("src", earlier_picture)  # a new episode resets the slider, so wait
    set_slider(train, "Turn", 3)
    expect(train.get_by_alt_text("The environment at turn 3")).to_have_count(2)

    play, readout = long.locator(".widget-play button").first, long.locator(".widget-readout")
    play.click()
    expect(long.get_by_alt_text("The environment at turn 1", exact=True)).to_have_count(0)
    play.click()  # which now pauses
    page.wait_for_timeout(1000)
    paused = readout.inner_text()
    expect(long.get_by_alt_text(f"The environment at turn {paused}", exact=True)).to_be_visible()
    page.wait_for_timeout(500)
    assert readout.inner_text() == paused
    set_slider(long, "Turn", 499)
    play.click()
    expect(long).to_contain_text("Outcome: return 500")
    set_slider(long, "Turn", 250)
    expect(long.get_by_alt_text("The environment at turn 250")).to_be_visible()
    long.get_by_role("button", name="Forward").click()
    expect(long.get_by_alt_text("The environment at turn 251")).to_be_visible()

    expect(short).to_contain_text(f"Thought{MARKUP}")
    expect(credit).to_contain_text(MARKUP)
    for label in ("gamma", "lambda"):
        was = credit.locator("table").first.text_content()
        set_slider(credit, label, 0.2)
        expect(credit.locator("table").first).not_to_have_text(was)
    change.get_by_label("From").select_option("update 2")
    expect(change.get_by_label("Episode").first.locator("option")).to_have_count(16)
    expect(change).to_contain_text(f"Right answer {MARKUP}")
    expect(change).to_contain_text("log-probability changed by")
    photograph(page, "live")
    short.get_by_label("Show").select_option("invalid replies")
    expect(short).to_contain_text("the invalid reply")
    set_slider(short, "Turn", 2)
    expect(short).to_contain_text("Outcome")

    page.locator("[data-command='docmanager:save']").first.click()
    expect(page.locator(".lm-TabBar-tab.jp-mod-dirty")).to_have_count(0)
    saved = nbformat.read(PATH, as_version=4)
    assert "jupyter.widget" not in json.dumps(saved) and saved.cells[-1].outputs
    page.evaluate("jupyterapp.shell.currentWidget.sessionContext.shutdown()")
    page.reload()
    expect(status).to_contain_text("Idle")
    expect(train).to_contain_text("update 2 of 2")
    expect(train.locator(".jp-RenderedImage img")).to_be_visible()
    expect(short.locator("details[open] details[open]").first).to_contain_text(MARKUP)
    long.get_by_text("Turn 201 of 500").click()
    expect(long.get_by_alt_text("The environment at turn 201")).to_be_visible()
    expect(credit.locator("table").first).to_contain_text(MARKUP)
    expect(page.locator(".jp-Notebook")).not_to_contain_text("model not found")
    photograph(page, "reopened")


def test_an_html_export_shows_its_curve_and_unfolds_offline(page):
    html, _ = HTMLExporter().from_filename(str(ROOT / PATH))
    page.route("**/*", lambda route: route.abort())
    page.set_content(html)
    expect(page.locator(".jp-RenderedImage img").first).to_be_visible()
    outcome = page.locator("details[open] > div > details", has_text="Outcome").first
    expect(outcome.locator("img").first).to_be_hidden()
    outcome.locator("summary").click()
    expect(outcome.locator("img").first).to_be_visible()


def test_run_all_then_stop_then_run_the_cell_again(lab, page, tiny_folder):
    notebook = nbformat.read(ROOT / PATH, as_version=4)
    notebook.cells[2].source += f"\nmodel = {tiny_folder()!r}\nupdates = 200\noverrides = {{'task.max_steps': 20}}"
    needed = ("retrain = ", "= read_settings(", "agent = rl.Agent(", "run = rl.train(")
    sources = [cell.source for cell in notebook.cells if any(words in cell.source for words in needed)]
    notebook.cells = [nbformat.v4.new_code_cell(source) for source in sources]
    nbformat.write(notebook, PATH)
    page.goto(lab)
    expect(page.locator(".jp-StatusBar-Widget, #jp-bottom-panel").first).to_contain_text("Idle")
    command(page, "notebook:run-all-cells")
    training = page.locator(".jp-OutputArea").nth(3)
    expect(training).to_contain_text(re.compile(r"update \d\d of 200"))
    page.locator("[data-command='notebook:interrupt-kernel']").click()
    expect(training).to_contain_text("Stopped. The same call resumes")
    assert "Traceback" not in training.inner_text()
    stopped_at = re.search(r"update (\d+) of 200", training.inner_text())[1]
    photograph(page, "stopped")
    page.locator(".jp-InputArea-editor").nth(3).click()
    page.keyboard.press("Control+Enter")
    expect(training).to_contain_text(f"Carrying on from update {stopped_at} of 200")
    photograph(page, "carrying-on")
