import re

import pytest
from helpers import DEFAULT_MODEL, ROOT, code_cells

import llmrl_nb as rl
from llmrl_nb.__main__ import main
from llmrl_nb.course import fetching
from llmrl_nb.settings.recipes import resolve


@pytest.mark.parametrize("profile", ["laptop", "gpu"])
def test_it_lists_every_lessons_model_and_the_shipped_agents_revision(profile):
    wanted = {resolve(path.stem, {"profile": profile}).agent.get("model") for path in ROOT.glob("notebooks/*.ipynb")}
    for cell in code_cells("13_preferences"):
        wanted.update(re.findall(r'(?:JUDGE|ENCODER) = "(.*)"', cell.source))
    shipped = set()
    for arm in ("babyai_distractors/ppo", "babyai_mixed_bot/then_ppo"):
        config = rl.load_run(ROOT / "data/runs" / arm / "seed=0/main").config
        shipped.add((config["agent"]["model"], config["model_revision"]))
    assert set(fetching.models(profile)) == {(name, None) for name in wanted - {None}} | shipped


def test_one_failure_is_named_and_does_not_stop_the_rest(monkeypatch, capsys):
    def unreachable():
        raise ConnectionError("Check the connection.")

    asked = []
    monkeypatch.setattr(fetching.hub, "download", lambda name, revision, **_: asked.append((name, revision)))
    monkeypatch.setattr(fetching.sources, "download", unreachable)
    assert main(["fetch", "--model", "my/model"]) == 1
    assert asked[0] == (DEFAULT_MODEL, None) and asked[-1] == ("my/model", None) and len(asked) == len(set(asked))
    assert capsys.readouterr().err == "Could not fetch GSM8K: Check the connection.\n"
    monkeypatch.setattr(fetching.sources, "download", lambda: "a folder")
    assert main(["fetch"]) == 0
