"""Scoring a run's agent on another form of its task, and keeping the result with the run."""

from typing import Any

from llmrl_nb.analysis.evaluation import evaluate
from llmrl_nb.baselines import RandomAgent
from llmrl_nb.rollout import Player
from llmrl_nb.runs.files import read_json, write_json
from llmrl_nb.runs.run import Run


def evaluate_elsewhere(run: Run, agent: Player, name: str, **options: Any) -> dict[str, Any]:
    """As the run's own evaluation, with other task `options`, beside random play. It is saved as NAME.json, once."""
    path, own, train = run.path / f"{name}.json", run.load_task(), run.config["train"]
    if not path.exists():
        asked = type(own)(**own.settings | options), train["eval_episodes"], train["seed"], train["eval_greedy"]
        write_json(path, evaluate(agent, *asked).summary() | {"random": evaluate(RandomAgent(), *asked).mean_return})
    return dict(read_json(path))
