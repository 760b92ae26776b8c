import json
import subprocess
import sys
import time
from html.parser import HTMLParser
from pathlib import Path
from shutil import which
from urllib.error import URLError
from urllib.request import urlopen

import nbformat
import pytest
from helpers import free_port

import llmrl_nb as rl
from llmrl_nb.baselines import RandomAgent
from llmrl_nb.display.frames import Frames
from llmrl_nb.display.pages import still_page
from llmrl_nb.display.strategy import strategy_chart
from llmrl_nb.tasks import blackjack_solver as solver

MARKUP = "</pre><script>alert(1)</script><i>$x$ & y</i>"
CELL = """
import llmrl_nb as rl
agent, task = rl.Agent({model!r}), rl.make_task("cartpole")
run = rl.train(agent, task, rl.GRPO(episodes=8), 2, eval_episodes=3)
episodes = run.episodes()
episodes[0].turns[0].reply, episodes[0].turns[1].reply = {markup!r}, "the second reply"
rl.watch(episodes)
"""


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


def test_model_text_stays_text(tiny):
    episodes = rl.evaluate(rl.Agent(tiny, "direct"), rl.make_task("blackjack"), 2).episodes
    episodes[0].turns[0].reply = MARKUP
    page = Page(still_page(episodes))
    assert MARKUP in page.text and "the reply is invalid" in page.text
    assert "img" in page.tags and not {"script", "i"} & page.tags


def test_pictures_are_the_same_in_any_order():
    episode = rl.evaluate(RandomAgent(), rl.make_task("cartpole"), 1).episodes[0]
    turns, forwards, backwards = range(len(episode.turns) + 1), Frames(episode), Frames(episode)
    assert [forwards[turn] for turn in turns] == [backwards[turn] for turn in turns[::-1]][::-1]
    assert forwards[0] != forwards[turns[-1]]


def test_a_curve_carries_its_baselines(tiny):
    run = rl.train(rl.Agent(tiny), rl.make_task("blackjack"), rl.PPO(episodes=8), 3, progress=False)
    curve, *baselines = rl.plot(run).axes[0].lines
    assert list(curve.get_ydata()) == run.metrics["mean_return"].tolist()
    assert [line.get_label() for line in baselines] == ["random (-0.394)", "always stick (-0.183)", "optimum (-0.0431)"]
    with pytest.raises(ValueError, match="Did you mean 'entropy'"):
        rl.plot(run, y="entropie")
    with pytest.raises(ValueError, match="at least one episode"):
        rl.watch([])


def test_the_strategy_chart_boxes_each_mistake():
    policy = solver.optimal_policy()
    policy[solver.INDEX[16, 10, 0]] = [1, 0]
    boxed = [text for axes in strategy_chart(policy).axes for text in axes.texts if text.get_bbox_patch()]
    assert [(text.get_text(), text.get_position()) for text in boxed] == [("S", (9, solver.HANDS.index((16, 0))))]


@pytest.fixture
def lab(tmp_path, monkeypatch):
    """The address of `llmrl-nb lab`, serving the test's folder."""
    (tmp_path / "notebooks").mkdir()
    for name in ("JUPYTER_CONFIG_DIR", "JUPYTER_RUNTIME_DIR"):
        monkeypatch.setenv(name, str(tmp_path / name))
    port = free_port()
    options = ["--no-browser", "--allow-root", "--ip=127.0.0.1", f"--port={port}", "--IdentityProvider.token=test"]
    with subprocess.Popen([sys.executable, "-m", "llmrl_nb", "lab", *options]) as server:
        for _ in range(240):
            try:
                urlopen(f"http://127.0.0.1:{port}/api").close()
                break
            except URLError:
                time.sleep(0.5)
        yield f"http://127.0.0.1:{port}/?token=test"
        server.terminate()


@pytest.mark.skipif(not which("chromium"), reason="needs chromium on the PATH")
def test_the_player_in_jupyterlab_live_and_after_saving(lab, tiny_folder):
    from playwright.sync_api import expect, sync_playwright

    path = Path("notebooks/00_first_agent.ipynb")  # the one that the command opens
    notebook = nbformat.v4.new_notebook(
        cells=[nbformat.v4.new_code_cell(CELL.format(model=tiny_folder(), markup=MARKUP))]
    )
    notebook.metadata["kernelspec"] = {"name": "python3", "display_name": "Python 3", "language": "python"}
    nbformat.write(notebook, path)
    expect.set_options(timeout=120_000)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=which("chromium")).new_page()
        page.set_default_timeout(120_000)
        page.goto(lab)
        expect(page.locator(".jp-StatusBar-Widget, #jp-bottom-panel").first).to_contain_text("Idle")
        page.get_by_role("menuitem", name="Run", exact=True).click()
        page.locator(".lm-Menu [data-command='runmenu:run-all']").click()
        player = page.locator(".widget-html-content")
        expect(player).to_contain_text(MARKUP)
        page.locator(".widget-readout").fill("2")
        page.keyboard.press("Enter")
        expect(player).to_contain_text("the second reply")
        page.locator(".widget-play button").first.click()
        expect(player).to_contain_text("Outcome")
        page.locator("[data-command='docmanager:save']").first.click()
        expect(page.locator(".lm-TabBar-tab.jp-mod-dirty")).to_have_count(0)
        assert "jupyter.widget" not in json.dumps(nbformat.read(path, as_version=4))
        page.reload()
        outputs = page.locator(".jp-OutputArea")
        expect(outputs).to_contain_text("update 2 of 2")
        expect(outputs.locator("details[open] details[open]").first).to_contain_text(MARKUP)
        expect(outputs.locator("details img").first).to_be_visible()
