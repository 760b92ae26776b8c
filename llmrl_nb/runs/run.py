"""Reading a run folder."""

import warnings
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from llmrl_nb import digests
from llmrl_nb.checks import check_name
from llmrl_nb.episodes import Episode
from llmrl_nb.rollout import Game
from llmrl_nb.runs import migrate
from llmrl_nb.runs.checkpoints import checkpoints_in, damage, update_of
from llmrl_nb.runs.files import episode_from, plain, read_json, read_lines
from llmrl_nb.runs.migrate import FORMAT
from llmrl_nb.tasks import TASKS, Task, WritingTask, make_task
from llmrl_nb.tasks.base import close_env

FINGERPRINT = "fingerprint.json"
WITNESSES = "witnesses.jsonl"


class Run:
    """A run folder, finished or not. Only `load_agent` loads a model."""

    def __init__(self, path: str | Path, task: Task | None = None) -> None:
        self.path, self._task = Path(path).expanduser().absolute(), task
        if not (self.path / "config.json").is_file():
            inside = [str(config.parent) for config in sorted(Path(path).glob("*/config.json"))[:3]]
            hint = f"Did you mean {' or '.join(inside)}?" if inside else "Give the run_dir that rl.train wrote."
            raise FileNotFoundError(f"{path} is not a run folder: it has no config.json. {hint}")
        config = read_json(self.path / "config.json")
        format_number = config.get("format") if isinstance(config, dict) else None
        if not isinstance(format_number, int):
            raise ValueError(f"{path} is not a run folder: its config.json has no format number.")
        if format_number > FORMAT:
            raise ValueError(
                f"{path} has format {format_number}, and this llmrl-nb reads up to {FORMAT}. Upgrade llmrl-nb."
            )
        self.config = migrate.config(self.path, config)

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
    def fingerprint(self) -> dict[str, Any]:
        """The digests of what produced this run."""
        path = self.path / FINGERPRINT
        return migrate.fingerprint(read_json(path) if path.is_file() else None)

    @property
    def witnesses(self) -> list[dict[str, Any]]:
        return read_lines(self.path / WITNESSES) or migrate.witnesses(self.path, self.config)

    def files_changed(self) -> list[str]:
        """For a sweep's run: the names of its data files and helper modules that hold something else now."""
        saved, has_changed = self.fingerprint, {}
        for name, (place, digest) in saved["files"].items():
            if (self.path / place).is_file() and name not in saved["state"]:
                has_changed[name] = digests.of_source_or_data(self.path / place) != digest
        if saved["parts"] and self._knows_task:  # whose files count by what it reads in them
            for option, digest in file_digests(self.load_task()).items():
                has_changed[f"task.{option}"] = saved["parts"].get(f"task.{option}", ["file", digest])[1] != digest
        return [name for name in has_changed if has_changed[name]]

    @property
    def _knows_task(self) -> bool:
        return bool(self._task) or self.config["task_class"] in {f"llmrl_nb.{kind.__name__}" for kind in TASKS.values()}

    @property
    def baselines(self) -> dict[str, float]:
        """Mean returns to judge the curve by: random, the best constant action and, if known, the optimum."""
        return read_json(self.path / "baselines.json") if (self.path / "baselines.json").is_file() else {}

    @property
    def help(self) -> list[str]:
        """What the agent learned from in this run, besides its own rewards."""
        task, algorithm, train = (self.config[section] for section in ("task", "algorithm", "train"))
        settings = {
            "demonstrations": task.get("demonstration"),
            "an expert": algorithm.get("imitate") == "expert",
            "hindsight": algorithm.get("imitate") == "hindsight",
            "a teacher": algorithm.get("teacher"),
            "a warm start": train.get("warm_start"),
            "a curriculum": train.get("curriculum"),
        }
        return [name for name, setting in settings.items() if setting]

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
        task = self.load_task() if self._knows_task else None
        for episode in episodes:
            episode.task = task
            if task and not (isinstance(task, WritingTask) or self.config["task_class"].startswith("llmrl_nb.")):
                _restore_observations(episode, task)
        return episodes

    def load_task(self) -> Task:
        if not self._knows_task:
            name = self.config["task_class"].rpartition(".")[2]
            raise ValueError(
                f"A run does not store the code of its {name}. Make it again, and call rl.load_run(path, task=task)."
            )
        return self._task or migrate.with_its_split(make_task(**self.config["task"]), self.config)

    def load_agent(self, device: str = "auto", dtype: str | None = None, checkpoint: str | int = "last") -> Any:
        """The agent at the "last" checkpoint, the "best" on validation, or an update's. By default in its own dtype."""
        from llmrl_nb.agent import Agent
        from llmrl_nb.model import LanguageModel, devices

        if (self.path / "network.safetensors").is_file():
            from llmrl_nb.baselines.loop import load_small

            if checkpoint != "last":
                raise ValueError(f"{self.path} keeps a small learner's final weights alone. Leave checkpoint out.")
            return load_small(self)
        weights = self.checkpoint(checkpoint)
        settings = dict(self.config["agent"])
        name, saved_dtype = settings.pop("model"), settings.pop("dtype")
        if saved_dtype == "bfloat16" and devices.pick_device(device).type != "cpu":
            saved_dtype = "auto"  # which is float32 on a GPU that only emulates bfloat16
        source = {"revision": self.config["model_revision"], "pretrained": settings.pop("pretrained", True)}
        if not self.config["has_token_limit"]:  # so it follows the task that it is given
            del settings["max_new_tokens"]
        agent = Agent(LanguageModel(name, device, dtype or saved_dtype, **source), **settings)
        agent.use_prompt_format(self.config["prompt_format"])
        agent.framing = self.config["framing"]
        self.load_into(agent.model, weights)
        return agent

    def load_into(self, model: Any, checkpoint: Path | None = None) -> None:
        """Give a model the weights of one of this run's checkpoints, by default the last."""
        checkpoint = checkpoint or self.checkpoint()
        taught = self.taught_in(checkpoint, model)
        model.load(checkpoint)
        model.taught = taught

    def taught_in(self, checkpoint: Path, model: Any) -> frozenset[str]:
        """The prompts that a checkpoint was taught. It refuses a model with other base weights than the run's."""
        from llmrl_nb.model import origin

        if saved := origin.read(checkpoint):  # which the model checks for itself
            return saved.taught
        migrate.check_base(checkpoint, self.config, self.fingerprint, model)
        return model.taught_to_base | migrate.taught(self.config, self.load_task() if self._knows_task else None)

    def best_update(self, rows: Iterable[Mapping[str, Any]]) -> int | None:
        """The update with the highest validation return since the last accepted change. Of equals, it is the latest."""
        since = max((change["update"] for change in self.config.get("changes", ())), default=0)
        validated = [row for row in rows if row.get("validation_return") is not None and row["update"] > since]
        return max((row["validation_return"], row["update"]) for row in validated)[1] if validated else None

    def checkpoint(self, which: str | int = "last") -> Path:
        """A damaged one is refused, since earlier weights must not pass for those that were asked for."""
        if not self.checkpoints:
            raise FileNotFoundError(f"{self.path} holds no weights. Train again with the settings in its config.json.")
        kept = {update_of(path): path for path in self.checkpoints}
        update: Any = which
        if which == "last":
            update = len(self.metrics) if self.finished else max(kept)
        elif which == "best":
            update = self.best_update(row for row in read_lines(self.path / "metrics.jsonl") if row["update"] in kept)
            if update is None:
                raise ValueError(
                    f"{self.path} has no best checkpoint, or none since its last accepted change. Train with "
                    "validate_every=10 to keep one."
                )
        else:
            check_name("checkpoint", str(which), ["last", "best", *map(str, kept)])
        path = kept.get(int(update))
        problem = damage(path, weights_only=True) if path else f"The final checkpoint of {self.path} is missing"
        if path and not problem:
            return path
        raise ValueError(
            f"{problem}. Restore it from a copy, or call rl.train again on this folder, which trains back to it. "
            f"Or choose another of the checkpoints {list(kept)}."
        )

    def push_to_hub(self, repo_id: str, private: bool = True) -> str:
        """Upload the last checkpoint's weights with a model card, and return the address."""
        from llmrl_nb.runs.hub import push

        return push(self, repo_id, private)

    def __repr__(self) -> str:
        title = f"{self.config['algorithm']['name']} on {self.config['task']['name']}"
        if self.help:
            title += f", with {' and '.join(self.help)}"
        if (summary := self.summary) is None:
            return f"{title}: unfinished, {len(self.metrics)} of {self.config['train']['updates']} updates"
        before, after = summary["before"]["mean_return"], summary["after"]["mean_return"]
        cost = f"{summary['env_steps']:,} steps and {summary['train_seconds']:.0f} s"
        changed = "".join(f", changed at update {change['update']}" for change in self.config.get("changes", ()))
        scores = "no scores" if None in (before, after) else f"mean return {before:.4g} before and {after:.4g} after"
        return f"{title}: {scores}, in {cost}{changed}"


def _restore_observations(episode: Episode, task: Task) -> None:
    """JSON has made lists of any arrays, which a task of the user's own may not take. A replay gives them back."""
    with suppress(Exception):  # the task may have been edited since
        game = Game(task, replace(episode))
        for turn, replayed in zip(episode.turns, game.episode.turns, strict=True):
            if plain(replayed.observation) == turn.observation:
                turn.observation = replayed.observation
        close_env(game.env)


def load_run(path: str | Path, task: Task | None = None) -> Run:
    """Open a run folder. Give `task` if the run's task is a class of your own."""
    return Run(path, task)


def class_name(thing: object) -> str:
    """The package's own classes go by a name that does not change when their module moves."""
    kind = type(thing)
    return f"llmrl_nb.{kind.__name__}" if kind.__module__.startswith("llmrl_nb.") else kind.__name__


def file_digests(task: Task) -> dict[str, str]:
    """A digest of what the task read from files, by the option that names them."""
    return {option: digests.of_text(repr(contents)) for option, contents in task.file_contents().items()}
