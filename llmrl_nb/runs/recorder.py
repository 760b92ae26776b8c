"""Writing a run folder as training goes. Every rank calls these methods, and rank 0 alone writes."""

import os
import platform
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import torch

from llmrl_nb.agent import Agent
from llmrl_nb.analysis.evaluation import Evaluation, baseline_returns
from llmrl_nb.display.progress import showing_progress
from llmrl_nb.episodes import Episode
from llmrl_nb.learning.collect import Collector
from llmrl_nb.learning.ranks import Ranks
from llmrl_nb.learning.update import Learner
from llmrl_nb.model import devices
from llmrl_nb.rollout import evaluation_starts, play
from llmrl_nb.runs import checkpoints, files, folder
from llmrl_nb.runs.run import Run, class_name
from llmrl_nb.runs.tracking import mirroring
from llmrl_nb.tasks import Task

SAMPLES = 8  # episodes kept from each evaluation


class Recorder:
    """Claims the folder until `stack` closes."""

    def __init__(
        self,
        stack: ExitStack,
        agent: Agent,
        task: Task,
        config: dict[str, Any],
        ranks: Ranks,
        run_dir: str | Path | None,
        resume: bool,
    ) -> None:
        self.stack, self.agent, self.task, self.ranks, self.settings = stack, agent, task, ranks, config["train"]
        self.watchers: list[Callable[[dict[str, Any]], None]] = []
        self.state: dict[str, Any] = {}
        paths = []
        if ranks.main:
            paths = [folder.numbered_folder(task.settings["name"]) if run_dir is None else Path(run_dir).expanduser()]
            stack.enter_context(folder.locked(paths[0]))
            folder.prepare(paths[0], config | self._description(), resume)
            stack.enter_context(_explaining_interrupts(paths[0]))
        self.run = Run(ranks.gather(paths)[0], task)

    def _description(self) -> dict[str, Any]:
        model = self.agent.model
        described = {"task": self.task.settings, "task_class": class_name(self.task)}
        described["agent"] = self.agent.settings | {"max_new_tokens": self.agent.token_limit(self.task)}
        return described | {"model_revision": model.revision, "hardware": hardware(model.device, self.ranks.size)}

    def begin(self, learner: Learner, collector: Collector, env_steps: int, seconds: float) -> None:
        """Score the baselines and the agent as it starts, and write checkpoint 0."""
        if self.ranks.main:
            scores = baseline_returns(self.task, self.settings["eval_episodes"], self.settings["seed"])
            files.write_json(self.run.path / "baselines.json", scores)
        self.state = {"update": 0, "env_steps": env_steps, "tokens": 0, "seconds": seconds}
        self.state["before"] = self._evaluate("before")
        self.agent.model.forget()  # so that training is neither sped up nor changed by the evaluation
        self.checkpoint(learner, collector, [])

    def restore(self, learner: Learner, collector: Collector) -> int:
        """Go back to the last checkpoint, and return how many updates it had done."""
        self.state, unfinished = checkpoints.restore(self.run.checkpoints[-1], learner)
        collector.restore(unfinished, max(self.state["update"] - 1, 0))
        if self.ranks.main:  # the rows after it will be written again
            path = self.run.path / "metrics.jsonl"
            files.write_lines(path, [row for row in files.read_lines(path) if row["update"] <= self.state["update"]])
        self.clock = time.perf_counter()
        return int(self.state["update"])

    def watch(self, progress: bool, wandb: str | None) -> None:
        if self.ranks.main and wandb:
            self.watchers.append(self.stack.enter_context(mirroring(self.run, wandb)))
        if self.ranks.main and progress:
            self.watchers.append(self.stack.enter_context(showing_progress(self.run)))

    def log(self, metrics: dict[str, Any]) -> None:
        state, now = self.state, time.perf_counter()
        state["update"] += 1
        state["env_steps"] += metrics["steps"]
        state["tokens"] += metrics["prompt_tokens"] + metrics["reply_tokens"]
        state["seconds"] += now - self.clock
        self.clock = now
        if self.ranks.main:
            row = {name: state[name] for name in ("update", "env_steps", "tokens", "seconds")} | metrics
            files.append_line(self.run.path / "metrics.jsonl", row)
            for watcher in self.watchers:
                watcher(row)

    def checkpoint(self, learner: Learner, collector: Collector, sample: list[Episode]) -> None:
        unfinished, caches = collector.unfinished(), self.ranks.gather([self.agent.model.cache_history()])
        if self.ranks.main:
            if sample and collector.task is self.task:  # a curriculum's episodes would be redrawn in the wrong task
                files.write_lines(self.run.path / "episodes" / f"update-{self.state['update']:06d}.jsonl", sample)
            checkpoints.save(self.run.path, learner, self.state, unfinished, caches)
        self.ranks.wait()

    def finish(self) -> None:
        """Score the trained agent and write summary.json, which marks the run as finished."""
        state = self.state
        after = self._evaluate("after") if state["update"] else state["before"]
        if self.ranks.main:
            summary = {"train_seconds": state["seconds"], "env_steps": state["env_steps"], "tokens": state["tokens"]}
            files.write_json(self.run.path / "summary.json", summary | {"before": state["before"], "after": after})
        self.ranks.wait()

    def _evaluate(self, when: str) -> dict[str, Any]:
        """As `rl.evaluate` with the run's seed, shared among the ranks."""
        agent, task, settings = self.agent, self.task, self.settings
        mine = evaluation_starts(task, settings["seed"], self.ranks.share(range(settings["eval_episodes"])))
        episodes = self.ranks.gather_episodes(play(agent, task, mine, settings["eval_greedy"]), task)
        for name in ([when] if settings["updates"] else ["before", "after"]) if self.ranks.main else []:
            files.write_lines(self.run.path / "episodes" / f"{name}.jsonl", episodes[:SAMPLES])
        scorable = agent.mode == "choose" and not agent.history
        exact = task.exact_scores(lambda seen: agent.action_probabilities(task, seen)) if scorable else {}
        return Evaluation(episodes).summary() | exact


def hardware(device: torch.device, processes: int) -> dict[str, Any]:
    machine = {"device": device.type, "name": devices.describe(device), "system": platform.system()}
    return machine | {"cores": os.cpu_count(), "threads": torch.get_num_threads(), "processes": processes}


@contextmanager
def _explaining_interrupts(path: Path) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        message = f"Stopped. The agent is usable, and the same call with run_dir={str(path)!r} resumes its training."
        print(message, file=sys.stderr)
        raise
