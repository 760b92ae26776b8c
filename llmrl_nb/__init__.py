"""Reinforcement learning on language-model agents, small enough to read."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from llmrl_nb.agent import Agent
    from llmrl_nb.analysis.comparison import compare
    from llmrl_nb.analysis.diagnosis import diagnose
    from llmrl_nb.analysis.task_check import check_task
    from llmrl_nb.analysis.thoughts import Mind, probe_thoughts
    from llmrl_nb.api import RunWriter, train
    from llmrl_nb.display.change_view import watch_change
    from llmrl_nb.display.credit_view import watch_credit
    from llmrl_nb.display.kernel import Live
    from llmrl_nb.display.player import watch
    from llmrl_nb.display.plots import plot
    from llmrl_nb.episodes import Episode, Turn
    from llmrl_nb.evaluation.intervals import mean_interval
    from llmrl_nb.evaluation.playing import evaluate
    from llmrl_nb.learning.algorithms import GRPO, PPO, REINFORCE, Algorithm
    from llmrl_nb.learning.batch import Batch
    from llmrl_nb.learning.distill import Distill
    from llmrl_nb.learning.optimiser import Optimiser
    from llmrl_nb.learning.variants import DAPO, GSPO, RLOO, DrGRPO
    from llmrl_nb.model import LanguageModel
    from llmrl_nb.rollout import play_training as play
    from llmrl_nb.runs.run import load_run
    from llmrl_nb.tasks import ChatTask, PromptTask, Task, WritingTask, make_task
    from llmrl_nb.tasks.players import RandomAgent
    from llmrl_nb.training.callbacks import Callback
    from llmrl_nb.training.finetune import finetune
    from llmrl_nb.trl_bridge import TRLBridge

__version__ = "0.3.0"

# Names are imported on first use, so that reading a run or a task does not wait for torch.
_HOMES = {
    "Agent": "agent",
    "Algorithm": "learning.algorithms",
    "Batch": "learning.batch",
    "Callback": "training.callbacks",
    "ChatTask": "tasks",
    "DAPO": "learning.variants",
    "Distill": "learning.distill",
    "DrGRPO": "learning.variants",
    "Episode": "episodes",
    "GRPO": "learning.algorithms",
    "GSPO": "learning.variants",
    "LanguageModel": "model",
    "Live": "display.kernel",
    "Mind": "analysis.thoughts",
    "Optimiser": "learning.optimiser",
    "PPO": "learning.algorithms",
    "PromptTask": "tasks",
    "REINFORCE": "learning.algorithms",
    "RLOO": "learning.variants",
    "RandomAgent": "tasks.players",
    "RunWriter": "api",
    "TRLBridge": "trl_bridge",
    "Task": "tasks",
    "Turn": "episodes",
    "WritingTask": "tasks",
    "check_task": "analysis.task_check",
    "compare": "analysis.comparison",
    "diagnose": "analysis.diagnosis",
    "evaluate": "evaluation.playing",
    "finetune": "training.finetune",
    "load_run": "runs.run",
    "make_task": "tasks",
    "mean_interval": "evaluation.intervals",
    "play": "rollout",
    "plot": "display.plots",
    "probe_thoughts": "analysis.thoughts",
    "train": "api",
    "watch": "display.player",
    "watch_change": "display.change_view",
    "watch_credit": "display.credit_view",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), "play_training" if name == "play" else name)


def __dir__() -> list[str]:
    return __all__
