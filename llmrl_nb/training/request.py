"""What one call asks to have trained: its checked arguments, and its config."""

import os
import platform
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import torch

from llmrl_nb import digests
from llmrl_nb.agent import Agent
from llmrl_nb.checks import as_flag, check_count, check_number
from llmrl_nb.evaluation.playing import PROMPTS_TRIED, check_agent_suits_task
from llmrl_nb.learning.algorithms import Algorithm
from llmrl_nb.learning.distill import Distill
from llmrl_nb.learning.ranks import Ranks
from llmrl_nb.model import devices, origin
from llmrl_nb.model.sampling import LONGEST_SHORT_REPLY
from llmrl_nb.rollout import Game, evaluation_starts, starts
from llmrl_nb.runs import checkpoints, migrate
from llmrl_nb.runs.files import plain, read_json
from llmrl_nb.runs.folder import holds_run
from llmrl_nb.runs.hub import digest_of_weights, find_weights
from llmrl_nb.runs.run import Run, class_name
from llmrl_nb.runs.settings import BEGINNINGS, flat_settings
from llmrl_nb.runs.witnesses import Replay
from llmrl_nb.tasks import PromptTask, Task
from llmrl_nb.tasks.base import WritingTask, check_is_task, close_env
from llmrl_nb.tasks.conversations import as_conversation, shared_system_prompt
from llmrl_nb.training.curriculum import Stages
from llmrl_nb.training.imitation import check_sources


@dataclass
class Request:
    """Whatever is wrong with it fails here, before any file is written. A small learner is its own `agent`."""

    agent: Any
    task: Task
    algorithm: Algorithm
    settings: dict[str, Any]  # those of rl.train that decide the result
    run_dir: str | Path | None
    extend: bool
    accept_changes: bool
    resume: bool = True
    validate_every: int | None = None
    own_code: Sequence[Any] | None = None  # the functions of a loop of the user's own

    def __post_init__(self) -> None:
        for flag in ("extend", "accept_changes", "resume"):
            setattr(self, flag, as_flag(flag, getattr(self, flag)))
        self._check_settings()
        self.is_language_agent = isinstance(self.agent, Agent)
        self.device = self.agent.model.device if self.is_language_agent else torch.device("cpu")
        self.ranks = Ranks(self.device)
        self.path = None if self.run_dir is None else Path(self.run_dir).expanduser()
        earlier = Run(self.path) if self.path and holds_run(self.path) else None
        if earlier:
            self.task = migrate.with_its_split(self.task, earlier.config)
        self.start_from: Path | None = None
        if self.is_language_agent:
            self._check_language_agent()
            self.algorithm = self.algorithm.with_defaults(self.agent, self.task)
            self.task = self.task.without(self._find_start(earlier))
        elif self.algorithm.imitate:
            raise ValueError(f"imitate is for a language model, and not {type(self.agent).__name__}. Leave it out.")
        self.stages = Stages(self.task, self.settings.get("curriculum", ()))
        has_been_checked = earlier and earlier.checkpoints and not self.accept_changes  # and a reward may cost money
        if self.is_language_agent and not has_been_checked:
            for task in self.stages.tasks:
                self._check_something_teaches(task)
        if self.validate_every:
            evaluation_starts(self.task.for_validation(), 0, [0])  # a task with none to spare says so now
        self.config = self._describe()
        self.replay = Replay(self.agent, self.task, self.algorithm)

    def _check_settings(self) -> None:
        settings = self.settings
        check_is_task(self.task, "train")
        if not isinstance(self.algorithm, Algorithm):
            raise TypeError(
                f"algorithm must be one such as rl.PPO(), rl.GRPO() or rl.REINFORCE(), not {self.algorithm!r}."
            )
        check_count("updates", settings["updates"], least=0)
        check_count("seed", settings["seed"], least=0)
        check_count("eval_episodes", settings["eval_episodes"], least=2)
        check_count("validate_every", self.validate_every, optional=True)
        settings["eval_greedy"] = as_flag("eval_greedy", settings["eval_greedy"])

    def _check_language_agent(self) -> None:
        agent, settings = self.agent, self.settings
        check_count("eval_samples", settings["eval_samples"])
        check_count("warm_start", settings["warm_start"], least=0)
        check_number("teacher_skill", settings["teacher_skill"], most=1)
        check_count("rl_layers", settings["rl_layers"], optional=True)
        settings["afterthought"] = as_flag("afterthought", settings["afterthought"])
        if settings["rl_layers"] and (agent.model.seq2seq or not agent.settings["lora_rank"]):
            raise ValueError("rl_layers needs a LoRA adapter on a causal model. Leave it as None.")
        mode = agent.mode_for()
        if settings["afterthought"] and (mode.thinks or not mode.writes):
            raise ValueError("afterthought teaches a thought after the action. Use it with mode='direct'.")
        for name in ("teacher_skill", "afterthought"):
            if settings[name] and not settings["warm_start"]:
                warnings.warn(f"{name} has no effect without a warm_start. Leave it out, or set one.", stacklevel=5)
        check_agent_suits_task(agent, self.task, starts(settings["seed"], range(PROMPTS_TRIED), task=self.task))

    def _check_something_teaches(self, task: Task) -> None:
        if isinstance(self.algorithm, Distill):
            self.algorithm.check_suits(self.agent, task)
        needs_rewards = not isinstance(self.algorithm, Distill) or self.algorithm.reward_weight
        if isinstance(task, PromptTask) and not task.rewards and (needs_rewards or task.demonstration):
            raise ValueError("This training needs the PromptTask to have a reward function, as in rewards=[exact].")
        check_sources(self.agent, task, self.algorithm)

    def _find_start(self, earlier: Run | None) -> frozenset[str]:
        """Look for `start_from`. Returns the prompts that the agent will have been taught by the end."""
        model, source = self.agent.model, self.settings["start_from"]
        self.taught: frozenset[str] = model.taught
        begun = earlier if earlier and earlier.checkpoints else None
        if source is not None:
            try:
                self.start_from = find_weights(source)
            except (FileNotFoundError, ValueError):
                if not (begun and begun.config["train"]["start_from"] == str(source)):  # which it no longer needs
                    raise
            else:
                model.check_fits(self.start_from)
                self.taught = _taught_in(self.start_from, model)
        lost_its_source = source and not self.start_from
        if begun and (lost_its_source or self.accept_changes or "changes" in begun.config):  # it had other rows then
            self.taught |= begun.taught_in(checkpoints.find_sound(begun.path)[0], model)
        for task in Stages(self.task, self.settings["curriculum"]).tasks:
            self.taught |= task.training_prompts()
        return self.taught

    def _describe(self) -> dict[str, Any]:
        """The config, as config.json holds it."""
        agent, task = self.agent, self.task
        hardware: dict[str, Any] = {"device": self.device.type, "name": devices.describe(self.device)}
        hardware["system"] = platform.system()
        hardware |= {"cores": os.cpu_count(), "threads": torch.get_num_threads(), "processes": self.ranks.size}
        config = {"algorithm": {"name": type(self.algorithm).__name__} | self.algorithm_settings}
        config |= {"train": self.settings, "task": task.settings, "agent": {}, "hardware": hardware}
        others = {"task_class": class_name(task), "scored_set": task.scored_set(), "prompt_format": None}
        if self.is_language_agent:
            config["agent"] = agent.settings | {"max_new_tokens": agent.token_limit(task)}
            others |= {"prompt_format": agent.chat.format, "model_revision": agent.model.revision}
            others |= {"has_token_limit": agent.has_token_limit, "taught": digests.of_text(repr(sorted(self.taught)))}
            config["framing"] = framing_of(task)
            others["source"] = _experiment_behind(self.start_from) if self.start_from else None
            others["finetuning"] = ";".join(recipe for recipe, _ in agent.past.finetunings) or None
            hardware["automatic_dtype"] = agent.model.chose_its_dtype
            if agent.mode_for(task).most_decisions(task) > LONGEST_SHORT_REPLY:
                hardware["kernel"] = agent.model.kernel
        return dict(plain(config | others))

    @property
    def algorithm_settings(self) -> dict[str, Any]:
        settings = {field.name: getattr(self.algorithm, field.name) for field in fields(self.algorithm)}
        if isinstance(self.algorithm, Distill) and self.algorithm.is_taught_by(self.agent):
            settings["teacher"] = "the student"  # whose starting point is compared already
        return settings

    @property
    def last_run(self) -> Path | None:
        """The folder of the run that last trained the agent, if it is still there."""
        path: Path | None = self.agent.past.last_run if self.is_language_agent else None
        return path if path and holds_run(path) else None

    def was_trained_by(self, run: Run) -> bool:
        """Whether the agent's weights are as that run left them, or are those of one of its checkpoints."""
        past, digest = self.agent.past, self.agent.model.weights_digest()
        if run.checkpoints and (past.last_run, past.digest_after_run) == (run.path, digest):
            return True
        for checkpoint in run.checkpoints:
            with suppress(OSError, ValueError):  # a damaged one
                if read_json(checkpoint / "state.json").get("weights_digest") == digest:
                    return True
        return False


def framing_of(task: Task) -> dict[str, Any]:
    """What `agent.reply` and an export keep of the task. A WritingTask may build its own system message."""
    if not isinstance(task, WritingTask):
        return {"system_prompt": task.system_prompt}
    env = task.make_env()
    seen = [Game(task, each, env).episode.observation for each in starts(0, range(PROMPTS_TRIED), task=task)]
    close_env(env)
    conversations = [as_conversation(task.conversation(observation))[0] for observation in seen]
    system_prompt = shared_system_prompt(conversations, task.system_prompt)
    return {"system_prompt": system_prompt, "reply_tokens": task.reply_tokens, "stop": task.stop}


def _run_of(weights: Path) -> Run | None:
    """`weights` are a run's checkpoint, or were pushed to the Hub."""
    return Run(weights.parents[1]) if weights.parent.name == "checkpoints" and holds_run(weights.parents[1]) else None


def _experiment_behind(weights: Path) -> str:
    """A digest that is the same for runs that differ in their seed alone, so that each seed may start from its own."""
    if not (run := _run_of(weights)):
        return digest_of_weights(weights)
    settings = flat_settings(run.config, like=migrate.ADDED) | {key: run.config.get(key) for key in BEGINNINGS}
    may_differ = (".seed", "agent.dtype", "train.start_from")
    shared = [(name, value) for name, value in settings.items() if value is not None and not name.endswith(may_differ)]
    return digests.of_text(repr(sorted(shared)))


def _taught_in(weights: Path, model: Any) -> frozenset[str]:
    if run := _run_of(weights):
        return run.taught_in(weights, model)
    saved = origin.read(weights)
    return saved.taught if saved else model.taught_to_base
