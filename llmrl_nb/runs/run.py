"""Reading a run folder."""

import warnings
from pathlib import Path
from typing import Any

import pandas as pd

from llmrl_nb.checks import check_name
from llmrl_nb.episodes import Episode
from llmrl_nb.runs import fingerprint
from llmrl_nb.runs.checkpoints import best_update, checkpoints_in, damage, last_sound, update_of
from llmrl_nb.runs.files import episode_from, read_json, read_lines
from llmrl_nb.tasks import TASKS, Task, make_task

FORMAT = 2


class Run:
    """A run folder, finished or not. Only `load_agent` loads a model."""

    def __init__(self, path: str | Path, task: Task | None = None) -> None:
        self.path, self._task = Path(path).expanduser().absolute(), task
        if not (self.path / "config.json").is_file():
            inside = [str(config.parent) for config in sorted(Path(path).glob("*/config.json"))[:3]]
            hint = f"Did you mean {' or '.join(inside)}?" if inside else "Give the run_dir that rl.train wrote."
            raise FileNotFoundError(f"{path} is not a run folder: it has no config.json. {hint}")
        self.config: dict[str, Any] = read_json(self.path / "config.json")
        format_number = self.config.get("format") if isinstance(self.config, dict) else None
        if not isinstance(format_number, int):
            raise ValueError(f"{path} is not a run folder: its config.json has no format number.")
        if format_number > FORMAT:
            raise ValueError(
                f"{path} has format {format_number}, and this llmrl-nb reads up to {FORMAT}. Upgrade llmrl-nb."
            )

    @property
    def finished(self) -> bool:
        return (self.path / "summary.json").is_file()

    @property
    def summary(self) -> dict[str, Any] | None:
        """None until the run has finished."""
        return read_json(self.path / "summary.json") if self.finished else None

    @property
    def metrics(self) -> pd.DataFrame:
        """A row an update."""
        rows = read_lines(self.path / "metrics.jsonl")
        if (summary := self.summary) and len(rows) < summary.get("updates", self.config["train"]["updates"]):
            rows = self._rows_after_damage(rows)
        return pd.DataFrame(rows, columns=None if rows else ["update", "env_steps", "mean_return"]).apply(pd.to_numeric)

    def _rows_after_damage(self, rows: list[Any]) -> list[Any]:
        copy = read_lines(self.checkpoints[-1] / "metrics.jsonl") if self.checkpoints else []
        remedy = "The last checkpoint's copy is used." if len(copy) > len(rows) else "Restore it from a copy."
        warnings.warn(
            f"{self.path / 'metrics.jsonl'} is damaged, and has only {len(rows)} rows. {remedy}", stacklevel=3
        )
        return max(rows, copy, key=len)

    @property
    def fingerprint(self) -> dict[str, Any] | None:
        """The digests of what produced this run. A folder of format 1 has none."""
        path = self.path / fingerprint.FILE
        return read_json(path) if path.is_file() else None

    def files_changed(self) -> list[str]:
        """The task's options whose files hold something else now, such as an edited vocabulary."""
        saved_parts = (self.fingerprint or {}).get("parts", {})
        if not (self._task or self.config["task_class"] in _built_in()) or not saved_parts:
            return []
        now = {f"task.{option}": digest for option, digest in fingerprint.file_digests(self.load_task()).items()}
        return [name for name, digest in now.items() if saved_parts.get(name, {}).get("file", digest) != digest]

    @property
    def baselines(self) -> dict[str, float]:
        """Mean returns to judge the curve by: random, the best constant action and, if known, the optimum."""
        return read_json(self.path / "baselines.json") if (self.path / "baselines.json").is_file() else {}

    @property
    def checkpoints(self) -> list[Path]:
        """Oldest first."""
        return checkpoints_in(self.path)

    def episodes(self, when: str | int = "after") -> list[Episode]:
        """Sampled episodes from "before" or "after" training, or from an update that was checkpointed."""
        saved = {file.stem: file for file in sorted(self.path.glob("episodes/*.jsonl"))}
        if not saved:
            raise FileNotFoundError(f"{self.path} holds no episodes. Play some with rl.evaluate.")
        name = f"update-{when:06d}" if isinstance(when, int) else when
        check_name("set of episodes", name, saved)
        episodes = [episode_from(record) for record in read_lines(saved[name])]
        task = self.load_task() if self._task or self.config["task_class"] in _built_in() else None
        for episode in episodes:
            episode.task = task
        return episodes

    def load_task(self) -> Task:
        if self._task is None and self.config["task_class"] not in _built_in():
            name = self.config["task_class"].rpartition(".")[2]
            raise ValueError(f"This run's task is a class of your own. Use rl.load_run(path, task={name}()).")
        return self._task or make_task(**self.config["task"])

    def load_agent(self, device: str = "auto", dtype: str | None = None, checkpoint: str | int = "last") -> Any:
        """The agent at the "last" checkpoint, the "best" on validation, or an update's. By default in its own dtype."""
        from llmrl_nb.agent import Agent
        from llmrl_nb.model import LanguageModel

        if (self.path / "network.safetensors").is_file():
            from llmrl_nb.baselines.trainee import load_small

            if checkpoint != "last":
                raise ValueError(f"{self.path} keeps a small learner's final weights alone. Leave checkpoint out.")
            return load_small(self)
        if not self.checkpoints:
            raise FileNotFoundError(f"{self.path} holds no weights. Train again with the settings in its config.json.")
        weights = self._checkpoint(checkpoint)
        settings = dict(self.config["agent"])
        name, saved_dtype = settings.pop("model"), settings.pop("dtype")
        source = {"revision": self.config["model_revision"], "pretrained": settings.pop("pretrained", True)}
        agent = Agent(LanguageModel(name, device, dtype or saved_dtype, **source), **settings)
        agent.use_prompt_format(self.prompt_format)
        agent.model.load(weights)
        return agent

    @property
    def prompt_format(self) -> int:
        return int(self.config.get("prompt_format", 1))

    def _checkpoint(self, which: str | int) -> Path:
        if which == "last":
            return last_sound(self.path, weights_only=True)
        kept = {update_of(path): path for path in self.checkpoints}
        update: Any = which
        if which == "best":
            update = best_update(row for row in read_lines(self.path / "metrics.jsonl") if row["update"] in kept)
            if update is None:
                raise ValueError(f"{self.path} has no best checkpoint. Train with validate_every=10 to keep one.")
        check_name("checkpoint", str(update), ["last", "best", *map(str, kept)])
        if problem := damage(kept[int(update)], weights_only=True):
            raise ValueError(f"{problem}. Restore it from a copy, or load another checkpoint.")
        return kept[int(update)]

    def push_to_hub(self, repo_id: str, private: bool = True) -> str:
        """Upload the last checkpoint's weights with a model card, and return the address."""
        from llmrl_nb.runs.hub import push

        return push(self, repo_id, private)

    def __repr__(self) -> str:
        title = f"{self.config['algorithm']['name']} on {self.config['task']['name']}"
        if (summary := self.summary) is None:
            return f"{title}: unfinished, {len(self.metrics)} of {self.config['train']['updates']} updates"
        before, after = summary["before"]["mean_return"], summary["after"]["mean_return"]
        cost = f"{summary['env_steps']:,} steps and {summary['train_seconds']:.0f} s"
        changed = "".join(f", changed at update {change['update']}" for change in self.config.get("changes", ()))
        return f"{title}: mean return {before:.4g} before and {after:.4g} after, in {cost}{changed}"


def load_run(path: str | Path, task: Task | None = None) -> Run:
    """Open a run folder. Give `task` if the run's task is a class of your own."""
    return Run(path, task)


def class_name(thing: object) -> str:
    """The package's own classes go by a name that does not change when their module moves."""
    kind = type(thing)
    return f"llmrl_nb.{kind.__name__}" if kind.__module__.startswith("llmrl_nb.") else kind.__name__


def _built_in() -> set[str]:
    return {f"llmrl_nb.{task.__name__}" for task in TASKS.values()}
