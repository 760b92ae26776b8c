"""A small learner in the training loop, so that its run folder plots and compares as a language model's does."""

from contextlib import AbstractContextManager, nullcontext

import torch
from safetensors.torch import load_file, save_file

from llmrl_nb.baselines.drrn import DRRN
from llmrl_nb.baselines.small import SmallLearner
from llmrl_nb.baselines.symbolic import SymbolicPPO
from llmrl_nb.episodes import Episode
from llmrl_nb.rollout import Player
from llmrl_nb.runs import files
from llmrl_nb.runs.run import Run
from llmrl_nb.seeds import derive
from llmrl_nb.tasks import Task
from llmrl_nb.training.collect import Played
from llmrl_nb.training.ranks import Ranks
from llmrl_nb.training.resume import Progress

LEARNERS: dict[str, type[SmallLearner]] = {"drrn": DRRN, "symbolic_ppo": SymbolicPPO}
WEIGHTS = "network.safetensors"


class SmallTrainee:
    """Has the methods of training.trainee.Trainee. It saves its final weights, and no checkpoints."""

    def __init__(self, learner: SmallLearner, task: Task, seed: int) -> None:
        learner.start(task, seed)
        self.agent = learner
        self.algorithm = learner
        self.seed = seed
        self.ranks = Ranks(torch.device("cpu"))

    def players(self) -> tuple[Player, None]:
        return self.agent, None

    def guarding(self, run: Run) -> AbstractContextManager[None]:
        return nullcontext()

    def begin(self, task: Task) -> int:
        return 0

    def restore(self, run: Run) -> None:
        return None

    def learn(self, task: Task, played: Played, update: int) -> dict[str, float]:
        pieces: dict[int, Episode] = {piece.number: piece for piece in played.episodes}
        pieces_in_order = [pieces[episode.number] for episode in played.whole]
        return self.agent.learn(task, played.whole, pieces_in_order, derive("minibatches", self.seed, update + 1))

    def keep(self, run: Run, progress: Progress, on_disk: bool) -> None:
        if progress.state["update"] == run.config["train"]["updates"]:
            with files.replacing(run.path / WEIGHTS) as draft:
                save_file(self.agent.network.state_dict(), draft)

    def exact_scores(self, task: Task) -> dict[str, float]:
        return {}

    def load_result(self, run: Run) -> None:
        self.agent.network.load_state_dict(load_file(run.path / WEIGHTS))


def load_small(run: Run) -> SmallLearner:
    settings = dict(run.config["algorithm"])
    learner_class = {kind.__name__: kind for kind in LEARNERS.values()}[settings.pop("name")]
    trainee = SmallTrainee(learner_class(**settings), run.load_task(), seed=0)
    trainee.load_result(run)
    return trainee.agent
