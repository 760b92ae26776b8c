"""Checkpoints: saving a learner so that a training can carry on exactly, and putting it back. Nothing is pickled."""

import json
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from llmrl_nb.learning.learner import Learner
from llmrl_nb.learning.replay import Sample
from llmrl_nb.learning.settings import attributes_as_json
from llmrl_nb.runs import checkpoints, migrate
from llmrl_nb.runs.files import episode_from, read_json, read_lines, turn_from, write_json, write_lines
from llmrl_nb.training.horizon import RunningGames
from llmrl_nb.training.interrupts import all_or_nothing
from llmrl_nb.training.warm_start import warm_up
from llmrl_nb.training.writer import Progress, Writer

MOST_WEIGHTS_TO_COPY = 2**26  # after each update. With more, a stop goes back to the last checkpoint on disk


class Checkpoints:
    """Begins a training at checkpoint 0, or resumes it at its last, and keeps the later ones."""

    learner: Learner | None = None

    def __init__(self, writer: Writer, games: RunningGames) -> None:
        self.writer = writer
        self.run = writer.run
        self.games = games
        self.latest: Checkpoint | None = None  # a copy of the last update, which may be later than the last on disk

    @contextmanager
    def saving_if_stopped(self) -> Iterator[None]:
        """Before checkpoint 0 the next call begins again, and must not find half of a warm start."""
        with all_or_nothing(self.writer.agent, unless=lambda: bool(self.run.checkpoints)):
            try:
                yield
            except BaseException:
                latest, on_disk = self.latest, self.run.checkpoints
                if latest and on_disk and checkpoints.update_of(on_disk[-1]) < latest.progress.state["update"]:
                    latest.model.go_back_to(latest.weights)
                    write_lines(self.run.path / "metrics.jsonl", latest.progress.rows)
                    self._write(latest)
                raise

    def begin_or_resume(self) -> Learner:
        """A new run starts from its checkpoint 0 as a resumed one does from its last, so that the two cannot differ."""
        writer = self.writer
        if not self.run.checkpoints:
            writer.start_callbacks()
            self._begin()
            return self._resume()
        learner = self._resume()
        if writer.ranks.main:
            print(f"Carrying on from update {writer.training.update} of {writer.settings['updates']}.")
        writer.start_callbacks()
        return learner

    def _begin(self) -> None:
        request, model, began = self.writer.request, self.writer.agent.model, time.perf_counter()
        if request.start_from:
            model.load(request.start_from)
        model.train_top(None)
        model.forget()
        env_steps = warm_up(request.agent, request.task, request.algorithm, self.writer.settings)
        self._make_learner()
        self.writer.begin(env_steps, seconds=time.perf_counter() - began)
        model.forget()  # so that training is neither sped up nor changed by the first evaluation
        self.keep(on_disk=True)

    def _resume(self) -> Learner:
        writer = self.writer
        writer.agent.model.keep_to_kernel(self.run.config["hardware"].get("kernel"))
        checkpoint = writer.ranks.from_main(lambda: checkpoints.go_back_to_last_sound(self.run.path))
        learner = self._make_learner()
        progress = restore(checkpoint, learner)
        writer.training.algorithm = learner.algorithm
        writer.agent.model.taught |= writer.request.taught
        writer.carry_on_from(progress)
        last_task = writer.request.stages.task(max(writer.training.update - 1, 0), self.run.config)
        self.games.take_up(last_task, progress.unfinished)
        return learner

    def _make_learner(self) -> Learner:
        self.writer.agent.model.train_top(self.writer.settings["rl_layers"])
        self.learner = Learner(self.writer.agent, self.writer.request.algorithm)
        return self.learner

    def keep(self, on_disk: bool) -> None:
        """Remember this moment, between two updates, as one to carry on from."""
        if self.learner is None:  # a small learner keeps none
            return
        model, progress = self.writer.agent.model, self.writer.progress
        progress.unfinished = self.games.unfinished()
        model.end_update()  # a callback may have used the model since the update itself ended
        is_small = sum(weight.numel() for weight in model.weights.values()) <= MOST_WEIGHTS_TO_COPY
        if is_small and self.writer.ranks.size == 1:
            self.latest = Checkpoint(self.learner, progress, copy=True)
        if on_disk:
            checkpoint = self.latest or Checkpoint(self.learner, progress)
            self.writer.ranks.from_main(lambda: self._write(checkpoint))

    def _write(self, checkpoint: "Checkpoint") -> None:
        best = self.run.best_update(checkpoint.progress.rows)
        checkpoint.write(self.run.path, kept_updates=[*self.run.config.get("kept_updates", ()), best])


class Checkpoint:
    """Everything that the next update depends on. As a `copy`, it stays true while training goes on."""

    def __init__(self, learner: Learner, progress: Progress, copy: bool = False) -> None:
        self.model = learner.agent.model
        unfinished = [replace(episode, turns=list(episode.turns)) for episode in progress.unfinished]
        self.progress = Progress(dict(progress.state), list(progress.rows), unfinished)
        self.weights = self.model.snapshot() if copy else self.model.weights
        self.algorithm = {
            name: (learner.first_attributes.get(name), latest)
            for name, latest in attributes_as_json(learner.algorithm).items()
            if latest != learner.first_attributes.get(name)
        }
        self.buffer = learner.buffer
        adam = learner.optimiser.state()
        self.tensors = {  # Adam's state is the only one of these that is changed in place
            "optimiser": {name: tensor.clone() for name, tensor in adam.items()} if copy else adam,
            "reference": learner.reference,
            "teacher": learner.teacher,
            "whitening": learner.optimiser.whitening,
        }
        for rank, history in enumerate(learner.ranks.gather([self.model.cache_history()])):
            self.tensors[f"cache{rank}"] = history

    def write(self, run: Path, kept_updates: Collection[int | None] = ()) -> None:
        """The model must hold `weights`."""
        progress = self.progress
        tensors = {
            f"{part}:{name}": tensor.contiguous()
            for part, named in self.tensors.items()
            for name, tensor in named.items()
        }
        state = {"format": migrate.FORMAT, **progress.state}
        state |= {"algorithm": self.algorithm, "unfinished": progress.unfinished}
        with checkpoints.writing(run, progress.state["update"], kept_updates) as draft:
            self.model.save(draft)
            save_file(tensors, draft / "training.safetensors")
            write_json(draft / "state.json", state | {"weights_digest": self.model.weights_digest()})
            write_lines(draft / "metrics.jsonl", progress.rows)
            if self.buffer:
                write_lines(draft / "buffer.jsonl", self.buffer)


def restore(folder: Path, learner: Learner) -> Progress:
    """Put the learner back as it was. Whatever its algorithm no longer uses, after an accepted change, is left out."""
    model, algorithm = learner.agent.model, learner.algorithm
    model.load(folder)
    parts: dict[str, dict[str, Tensor]] = {"optimiser": {}, "reference": {}, "whitening": {}}
    for label, tensor in load_file(folder / "training.safetensors").items():
        part, name = label.split(":")
        parts.setdefault(part, {})[name] = tensor.clone()

    learner.optimiser.restore(parts["optimiser"])
    if algorithm.whiten:
        learner.optimiser.whitening = {name: tensor.to(model.device) for name, tensor in parts["whitening"].items()}
    if algorithm.kl:
        reference = parts["reference"] or model.snapshot()
        learner.reference = {name: tensor.to(model.device) for name, tensor in reference.items()}
    with torch.no_grad():
        for name, weight in parts.get("teacher", {}).items():
            if name in learner.teacher:
                learner.teacher[name].copy_(weight)
    learner.buffer = [Sample(turn_from(turn), *credit) for turn, *credit in read_lines(folder / "buffer.jsonl")]
    model.forget(replay=parts.get(f"cache{learner.ranks.rank}"))

    state = read_json(folder / "state.json")
    for name, (first, latest) in migrate.changed_attributes(state, algorithm).items():
        if learner.first_attributes.get(name) == first:  # or else it has been given another value since
            setattr(algorithm, name, json.loads(latest))
    unfinished = [episode_from(record) for record in state.pop("unfinished")]
    state = {
        name: value for name, value in state.items() if name not in ("format", "weights_digest", "algorithm", "kl")
    }
    return Progress(state, migrate.rows(folder, state["update"]), unfinished)
