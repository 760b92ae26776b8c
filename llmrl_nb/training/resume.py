"""Saving a learner so that a training can carry on exactly, and putting it back. Nothing is pickled."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from safetensors.torch import load_file, save_file
from torch import Tensor

from llmrl_nb.episodes import Episode
from llmrl_nb.runs import checkpoints
from llmrl_nb.runs.files import episode_from, read_json, read_lines, turn_from, write_json, write_lines
from llmrl_nb.runs.run import FORMAT
from llmrl_nb.training.learner import Learner
from llmrl_nb.training.replay import Sample


@dataclass
class Progress:
    """How far a run has come."""

    state: dict[str, Any]  # the counters, and the evaluation before training
    rows: list[dict[str, Any]] = field(default_factory=list)  # of metrics.jsonl
    unfinished: list[Episode] = field(default_factory=list)  # the games that a horizon left running

    def copy(self) -> "Progress":
        unfinished = [replace(episode, turns=list(episode.turns)) for episode in self.unfinished]
        return Progress(dict(self.state), list(self.rows), unfinished)


class Checkpoint:
    """Everything that the next update depends on. As a `copy`, it stays true while training goes on."""

    def __init__(self, learner: Learner, progress: Progress, copy: bool = False) -> None:
        self.model = learner.agent.model
        self.progress = progress.copy()
        self.weights = self.model.snapshot() if copy else self.model.weights
        self.kl = learner.algorithm.kl
        self.buffer = learner.buffer
        adam = learner.optimiser.state()
        self.tensors = {  # Adam's state is the only one of these that is changed in place
            "optimiser": {name: tensor.clone() for name, tensor in adam.items()} if copy else adam,
            "reference": learner.reference,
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
        state = {"format": FORMAT, **progress.state, "kl": self.kl, "unfinished": progress.unfinished}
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
    learner.buffer = [Sample(turn_from(turn), *credit) for turn, *credit in read_lines(folder / "buffer.jsonl")]
    model.forget(replay=parts.get(f"cache{learner.ranks.rank}"))

    state = read_json(folder / "state.json")
    adapted_kl = state.pop("kl")
    if algorithm.kl_target and adapted_kl:
        algorithm.kl = adapted_kl
    unfinished = [episode_from(record) for record in state.pop("unfinished")]
    state = {name: value for name, value in state.items() if name not in ("format", "weights_digest")}
    return Progress(state, read_lines(folder / "metrics.jsonl"), unfinished)
