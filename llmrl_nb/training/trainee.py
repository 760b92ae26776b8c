"""What the loop trains. This is a language agent; baselines/trainee.py has the same methods for a small network."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol

from llmrl_nb.agent import Agent
from llmrl_nb.learning.algorithms import Algorithm
from llmrl_nb.learning.optimiser import schedule
from llmrl_nb.rollout import Player
from llmrl_nb.runs import checkpoints
from llmrl_nb.runs.files import write_lines
from llmrl_nb.runs.run import Run
from llmrl_nb.seeds import derive
from llmrl_nb.tasks import Task
from llmrl_nb.training import resume
from llmrl_nb.training.collect import Played
from llmrl_nb.training.learner import Learner
from llmrl_nb.training.ranks import Ranks
from llmrl_nb.training.warm_start import Teacher, warm_up

MOST_WEIGHTS_TO_COPY = 2**26  # after each update. With more, a stop goes back to the last checkpoint on disk


class Trainee(Protocol):
    agent: Any  # who is evaluated
    algorithm: Any
    ranks: Ranks

    def players(self) -> tuple[Player, Agent | None]:
        """Who plays the training episodes, and the critic that values their last states."""

    def guarding(self, run: Run) -> Any:
        """A context manager around the whole training, which saves what it can if that ends early."""

    def begin(self, task: Task) -> int:
        """Whatever comes before the first evaluation. Returns the environment steps that it used."""

    def restore(self, run: Run) -> resume.Progress | None:
        """Go back to the last checkpoint, if there is one."""

    def learn(self, task: Task, played: Played, update: int) -> dict[str, float]: ...

    def keep(self, run: Run, progress: resume.Progress, on_disk: bool) -> None:
        """Remember this moment, between two updates, as one to carry on from."""

    def exact_scores(self, task: Task) -> dict[str, float]: ...

    def load_result(self, run: Run) -> None: ...


class LanguageTrainee:
    def __init__(
        self, agent: Agent, algorithm: Algorithm, settings: Mapping[str, Any], start_from: Path | None, ranks: Ranks
    ) -> None:
        self.agent = agent
        self.algorithm = algorithm
        self.settings = settings
        self.start_from = start_from
        self.ranks = ranks
        self.unwritten: resume.Checkpoint | None = None  # the last update, if it is later than the last checkpoint

    def players(self) -> tuple[Player, Agent | None]:
        self.player = self.algorithm.player(self.agent)
        return self.player, self.agent

    @contextmanager
    def guarding(self, run: Run) -> Iterator[None]:
        model = self.agent.model
        starting_weights = {name: weight.detach().to("cpu", copy=True) for name, weight in model.all_weights.items()}
        try:
            yield
        except BaseException:
            if not run.checkpoints:  # the next call begins again, and must not find half of a warm start
                model.go_back_to(starting_weights)
            elif (
                self.unwritten and checkpoints.update_of(run.checkpoints[-1]) < self.unwritten.progress.state["update"]
            ):
                model.go_back_to(self.unwritten.weights)
                write_lines(run.path / "metrics.jsonl", self.unwritten.progress.rows)
                self._write(run, self.unwritten)
            raise

    def begin(self, task: Task) -> int:
        agent, settings = self.agent, self.settings
        if self.start_from:
            agent.model.load(self.start_from)
        agent.model.train_top(None)
        agent.model.forget()
        whiten = (
            self.algorithm.whiten and not settings["rl_layers"]
        )  # it is for a shallow adapter, and slows a deep one
        teacher = Teacher(settings["teacher_skill"])
        steps = warm_up(
            agent, task, settings["warm_start"], teacher, settings["afterthought"], whiten, settings["seed"], self.ranks
        )
        self._make_learner()
        return steps

    def _make_learner(self) -> None:
        self.agent.model.train_top(self.settings["rl_layers"])
        self.learner = Learner(self.agent, self.algorithm, self.ranks)

    def restore(self, run: Run) -> resume.Progress | None:
        self.agent.use_prompt_format(run.prompt_format)
        if not run.checkpoints:
            self.agent.model.train_top(self.settings["rl_layers"])
            return None
        self.agent.model.keep_to_kernel(run.config["hardware"].get("kernel"))
        chosen = []
        if self.ranks.main:
            chosen.append(checkpoints.last_sound(run.path))
            checkpoints.set_aside_all_after(chosen[0])
        (checkpoint,) = self.ranks.gather(chosen)
        self._make_learner()
        return resume.restore(checkpoint, self.learner)

    def learn(self, task: Task, played: Played, update: int) -> dict[str, float]:
        algorithm, settings = self.algorithm, self.settings
        lr = float(algorithm.lr or 0) * schedule(update, settings["updates"])
        seed = derive("minibatches", settings["seed"], update)
        metrics = self.learner.update(played.selected, lr, seed, on_policy=self.player is self.agent)
        if algorithm.refresh and (update + 1) % algorithm.refresh == 0:
            self.learner.reference = self.agent.model.snapshot()
        if algorithm.whiten_every and (update + 1) % algorithm.whiten_every == 0:
            self.learner.optimiser.whitening = {}  # so the next update measures it again, on what the agent sees now
        return metrics | {"lr": lr}

    def keep(self, run: Run, progress: resume.Progress, on_disk: bool) -> None:
        model = self.agent.model
        if progress.state["update"] == 0:
            model.forget()  # so that training is neither sped up nor changed by the first evaluation
        model.end_update()  # a callback may have used the model since the update itself ended
        is_small = sum(weight.numel() for weight in model.weights.values()) <= MOST_WEIGHTS_TO_COPY
        if is_small and self.ranks.size == 1:
            self.unwritten = resume.Checkpoint(self.learner, progress, copy=True)
        if on_disk:
            self._write(run, self.unwritten or resume.Checkpoint(self.learner, progress))
            self.ranks.wait()

    def _write(self, run: Run, checkpoint: resume.Checkpoint) -> None:
        if self.ranks.main:
            best = checkpoints.best_update(checkpoint.progress.rows)
            checkpoint.write(run.path, kept_updates=[*run.config.get("kept_updates", ()), best])

    def exact_scores(self, task: Task) -> dict[str, float]:
        if self.agent.mode_for(task).writes or self.agent.history:
            return {}
        return task.exact_scores(lambda observations: self.agent.action_probabilities(task, observations))

    def load_result(self, run: Run) -> None:
        if not run.checkpoints:
            raise FileNotFoundError(f"{run.path} holds no llmrl-nb weights. Use a new run_dir to train it again.")
        self.agent.model.train_top(self.settings["rl_layers"])
        self.agent.use_prompt_format(run.prompt_format)
        self.agent.model.load(checkpoints.last_sound(run.path, weights_only=True))
