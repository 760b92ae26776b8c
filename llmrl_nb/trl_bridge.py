"""A task as a job for TRL's GRPOTrainer, which reaches vLLM, FSDP and DeepSpeed."""

import logging
import os
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import copy, deepcopy
from functools import partial
from pathlib import Path
from typing import Any

from accelerate.utils import gather_object
from huggingface_hub import constants
from IPython.utils.capture import capture_output

from llmrl_nb.agent import Agent
from llmrl_nb.checks import check_count
from llmrl_nb.episodes import Episode, Tokens, Turn
from llmrl_nb.model import LanguageModel
from llmrl_nb.model.loading import quietly
from llmrl_nb.model.replies import Replies, Reply
from llmrl_nb.rollout import Game, play, starts
from llmrl_nb.seeds import derive
from llmrl_nb.tasks.base import Task, close_env
from llmrl_nb.training.request import framing_of

STARTS_AFRESH = (
    "TRL starts from the base model, and this agent keeps its own weights. To train on from those, export them, and "
    "give the bridge an agent of that export."
)


class TRLBridge:
    """Hands a task to TRL's GRPOTrainer, and brings the result back.

    `dataset`, `reward`, `rollout_func` and `peft_config` are arguments for GRPOTrainer.

    The prompts and the adapter's shape are `agent`'s own, so `load` can give it the adapter that TRL saved.
    TRL starts from the base model, so if `agent` has been trained, a new one takes its place.

    With `rollout_func`, TRL only samples tokens, and the episodes are this package's own. An episode's reward is its
    return with shaping, less any penalties, and all its tokens get one advantage. TRL trains one sequence for each
    episode. So where a turn's prompt does not extend the turn before, as under a template that strips thoughts, one
    piece of the episode is drawn at random to be trained.

    The bridge is tested on the CPU, in one process and in two. None of the following set-ups has been run. In each,
    make the agent with `device="cpu"`, since it only lays out prompts, and evaluate afterwards in a single process.

    - vLLM: install `trl[vllm]`, set `use_vllm=True, vllm_mode="colocate"`, and run `accelerate launch train.py`.
    - vLLM on a GPU of its own: set `vllm_mode="server"`, and first start `trl vllm-serve --model NAME --host
      127.0.0.1`. Give the two commands different `CUDA_VISIBLE_DEVICES`.
    - FSDP: run `accelerate launch --use_fsdp --fsdp_state_dict_type FULL_STATE_DICT --num_processes 4 train.py`.
    - DeepSpeed: install `deepspeed`, and run `accelerate launch --use_deepspeed --zero_stage 3 --zero3_save_16bit_model
      true --num_processes 4 train.py`.
    """

    def __init__(self, agent: Agent, task: Task, episodes: int = 1000, seed: int = 0) -> None:
        from datasets import Dataset

        check_count("episodes", episodes)
        self.mode: Any = agent.mode_for(task)
        if not self.mode.writes:
            raise ValueError("TRL trains written replies. Give an agent with mode='write', 'direct' or 'reason'.")
        if agent.model.weights_digest() != agent.model.fresh_digest:
            warnings.warn(STARTS_AFRESH, stacklevel=2)
            agent = copy(agent)  # so that `load` does not overwrite what this one has learned
            agent.start_afresh()
        self.agent, self.task, self.seed = agent, task, seed
        env = task.make_env()
        fresh = [Game(task, episode, env).episode for episode in starts(seed, range(episodes), task=task)]
        close_env(env)
        rows: list[dict[str, Any]] = [{"prompt": self._prompt(episode), "seed": episode.seed} for episode in fresh]
        self.dataset = Dataset.from_list(rows)
        self.peft_config = deepcopy(getattr(agent.model.wrapped, "active_peft_config", None))
        self._seeds_of_prompt = defaultdict(list)
        for row in rows:
            self._seeds_of_prompt[row["prompt"]].append(row["seed"])

    def _prompt(self, episode: Episode) -> str:
        """TRL's tokenising adds the start token that some chat templates have already written."""
        text, tokenizer = self.agent.prompt(self.task, episode).text, self.agent.model.tokenizer
        return text.removeprefix(tokenizer.bos_token) if tokenizer.bos_token_id in tokenizer.encode("a") else text

    def rollout_func(self, prompts: Sequence[str], trainer: Any) -> dict[str, Any]:
        """Play an episode for each prompt, as rl.train would, with tokens that the trainer samples."""
        player = copy(self.agent)
        player.model = copy(player.model)
        player.model.sample = partial(_sample, trainer, player.model)  # type: ignore[method-assign]
        self.task.note_progress(trainer.state.global_step, trainer.state.max_steps)
        episodes = play(player, self.task, self._starts(prompts, trainer))
        while _generate(trainer, [], self.agent.model) is not None:
            pass  # other processes are still playing, and need this one to take part in their passes
        prompt_ids, completion_ids, env_mask, logprobs = map(list, zip(*map(_as_one_sequence, episodes), strict=True))
        return {
            "prompt_ids": prompt_ids,
            "completion_ids": completion_ids,
            "env_mask": env_mask,
            "logprobs": logprobs if trainer.use_vllm else None,
            "earned": [_earned(episode) for episode in episodes],
        }

    def _starts(self, prompts: Sequence[str], trainer: Any) -> list[Episode]:
        """TRL passes on a row's prompt alone. Where several rows have that prompt, each group draws one of them."""
        group_size = trainer.num_generations if trainer.model.training else trainer.num_generations_eval
        episodes = []
        for number, prompt in enumerate(prompts, start=trainer.accelerator.process_index * len(prompts)):
            if not (isinstance(prompt, str) and prompt in self._seeds_of_prompt):
                raise ValueError(f"This bridge has no prompt {prompt!r:.80}. Give TRL rows of bridge.dataset alone.")
            seeds, group = self._seeds_of_prompt[prompt], number // group_size
            draw = derive(self.seed, trainer.state.global_step, trainer.state.num_input_tokens_seen, group)
            episodes.append(Episode(seeds[draw % len(seeds)], number, group))
        return episodes

    def reward(self, completions: Sequence[str], seed: Sequence[int], **others: Any) -> list[float | None]:
        """What each episode earns, less its penalties. None if no reward scored it."""
        if "earned" in others:
            return list(others["earned"])
        # With no rollout_func, TRL has written one reply for each row, which must be the whole episode.
        all_ids = others.get("completion_ids") or [()] * len(completions)
        episodes = [self._one_turn(*each) for each in zip(seed, completions, all_ids, strict=True)]
        if state := others.get("trainer_state"):
            self.task.note_progress(state.global_step, state.max_steps)
        self.task.settle([episode for episode in episodes if episode.done])
        return [_earned(episode) for episode in episodes]

    def _one_turn(self, seed: int, text: str, ids: Sequence[int]) -> Episode:
        task, game = self.task, Game(self.task, Episode(seed))
        seen, options = game.episode.observation, self.mode.sampling_options(task)
        for stop in options.get("stop", ()):
            text = "".join(text.partition(stop)[:2])
        reply = Reply(list(ids), text=text, finished=True)
        turn = self.mode.turn(task, seen, self.agent.prompt(task, game.episode), reply)
        game.step(turn)
        close_env(game.env)
        if task.tools_json or options.get("tool") or not (turn.action is None or game.episode.done):
            raise ValueError(
                f"{type(task).__name__} has tools or several turns, and TRL has written one reply by itself. "
                "Give GRPOTrainer rollout_func=bridge.rollout_func."
            )
        return game.episode

    def load(self, folder: str | Path) -> Agent:
        """The agent, with the weights that `trainer.save_model(folder)` wrote, as `rl.train` would leave it."""
        self.agent.model.load(Path(folder))
        self.agent.model.taught |= self.task.training_prompts()
        self.agent.framing = framing_of(self.task)
        return self.agent


def _earned(episode: Episode) -> float | None:
    forfeit = 0 if episode.done or episode.task is None else episode.task.forfeit_reward
    penalties = sum(turn.penalty for turn in episode.turns)
    return sum(episode.learning_rewards) - penalties + forfeit if episode.scored else None


def _sample(
    trainer: Any,
    model: LanguageModel,
    prompts: Sequence[Tokens],
    max_new_tokens: int,
    stop: Sequence[str] = (),
    tool: Any = None,
    **_: Any,
) -> list[Reply]:
    """As LanguageModel.sample. What TRL writes past a stop, a limit or a place where a tool writes is thrown away."""
    replies = Replies(model, prompts, (), max_new_tokens, 1.0, stop, 0, 1.0, tool)
    while rows := [row for row in range(len(prompts)) if replies.is_open(row)]:
        written = _generate(trainer, [replies.context(row) for row in rows], model) or ()
        for row, tokens in zip(rows, written, strict=True):
            for token, log_prob in tokens:
                if not replies.append(row, token, log_prob):
                    break
    for reply in replies.all:
        reply.text = replies.text(reply.tokens)
    return replies.all


def _generate(trainer: Any, contexts: Sequence[Tokens], model: LanguageModel) -> list[Any] | None:
    """Tokens and their log-probabilities after each context. None if no process has a context."""
    if not any(gather_object([len(contexts)])):
        return None
    prompts = [list(context) for context in contexts or [model.end_of_reply]]
    all_ids, all_log_probs, *_ = trainer._generate_single_turn(prompts, None, {}, num_generations=1)
    all_log_probs = all_log_probs or [[0.0] * len(ids) for ids in all_ids]  # only vLLM gives them
    return [list(zip(*each, strict=True)) for each in zip(all_ids, all_log_probs, strict=True)]


def _as_one_sequence(episode: Episode) -> tuple[list[int], list[int], list[int], list[float]]:
    """A prompt, and for what follows it: the ids, 1 where the model sampled them, and their log-probabilities.

    TRL trains on one sequence for each episode. Where a prompt does not extend the tokens of the turn before, a new
    stretch of turns begins. One stretch is drawn, so that each token is trained in the context that it was sampled in.
    """
    stretches: list[list[Turn]] = []
    said: Tokens = ()
    for turn in [turn for turn in episode.turns if turn.reply_ids]:
        if not (said and turn.prompt_ids[: len(said)] == said):
            stretches.append([])
        stretches[-1].append(turn)
        said = turn.prompt_ids + turn.reply_ids
    turns = stretches[derive(episode.seed, episode.number, said) % len(stretches)]
    sampled: dict[int, float] = {}  # log-probabilities, by place in the sequence
    for turn in turns:
        places = [len(turn.prompt_ids) + place for place in range(len(turn.reply_ids)) if place not in turn.forced]
        sampled.update(zip(places, turn.log_probs, strict=True))
    ids, start = list(turns[-1].prompt_ids + turns[-1].reply_ids), len(turns[0].prompt_ids)
    rest = range(start, len(ids))
    return ids[:start], ids[start:], [int(place in sampled) for place in rest], [sampled.get(p, 0.0) for p in rest]


@contextmanager
def quiet_trl() -> Iterator[None]:
    """No telemetry, and none of TRL's progress bars and notices, which a saved notebook would keep."""
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    constants.HF_HUB_DISABLE_TELEMETRY = True
    logging.disable(logging.WARNING)
    try:
        with quietly(), capture_output(), warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(logging.NOTSET)
