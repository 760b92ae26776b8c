"""The Agent that LlamaGym's subclasses extend."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from types import SimpleNamespace
from typing import Any

import torch
from peft import PeftModel
from torch import Tensor

from llmrl_nb.agent import Agent as Policy
from llmrl_nb.checks import check_number
from llmrl_nb.episodes import Episode, Tokens, Turn
from llmrl_nb.learning.credit import returns
from llmrl_nb.learning.learner import Learner
from llmrl_nb.learning.supervised import imitate
from llmrl_nb.llamagym import keys
from llmrl_nb.model.adopted import Adopted
from llmrl_nb.model.chat import Prompt, spaced
from llmrl_nb.runs import checkpoints
from llmrl_nb.seeds import derive
from llmrl_nb.training import resume
from llmrl_nb.training.writer import Progress

Messages = Sequence[Mapping[str, str]]
Exchange = tuple[Tensor, Tensor]  # the ids of a prompt and of its reply
OLD_NAMES = {"ppo/loss/policy": "policy_loss", "ppo/loss/value": "value_loss", "objective/kl": "kl"}
OLD_NAMES |= {"objective/entropy": "entropy", "ppo/mean_scores": "mean_score", "ppo/policy/approxkl": "approx_kl"}


class Agent:
    """LlamaGym's interface, in which you write the loop over episodes and report the rewards.

    Write `get_system_prompt`, `format_observation` and `extract_action`; or Orlllam's `format_prompt` and the last.

    In each step call `act` and then `assign_reward`, and after the last call `terminate_episode`.

    Whichever of the model's weights require gradients are trained in place. With `format_prompt`, there is no history,
    and replies begin with "Action:". These things differ from LlamaGym:

    - A turn is paid the discounted return that followed it, and its tokens share that by GAE.
    - If a reply fails to parse, `act` returns None. The reply is kept, and needs its `assign_reward`.
    - Calls out of order raise an error, and nothing is lost.
    - `ppo_trainer` is this package's learner. `model_ref` is None, since the reference is a copy of the trainable
      weights.
    - The statistics are this package's metrics, with `ppo/mean_scores`, `ppo/loss/policy`, `ppo/loss/value`,
      `ppo/policy/approxkl`, `objective/kl` and `objective/entropy`.
    - It adds `warm_start([(observation, reply), ...])`, `save(folder)`, `load(folder)` and `greedy`, for evaluation.

    The keys for generation are `max_new_tokens`, `temperature`, `stop_strings` and `eos_token_id`. Those for training
    are TRL's `batch_size` and `mini_batch_size` (in turns), `gradient_accumulation_steps`, `ppo_epochs`,
    `learning_rate`, `gamma`, `lam`, `cliprange`, `vf_coef`, `max_grad_norm`, `gradient_checkpointing`, `seed`,
    `init_kl_coef`, `adap_kl_ctrl` and `target`, and this package's `entropy`, `max_kl` and `history`. keys.py has their
    defaults. The learning rate is constant, and by default is 5e-4 with peft and otherwise 1e-5. Any other key is
    ignored, with a warning.
    """

    greedy = False  # True is for evaluation
    _is_unpaid: bool  # whether the last act still needs its reward

    def __init__(
        self,
        model: Any,
        tokenizer: Any,
        device: object,
        generate_config_dict: Mapping[str, Any] | None = None,
        ppo_config_dict: Mapping[str, Any] | None = None,
        *,
        generate_config: Mapping[str, Any] | None = None,
        training_config: Mapping[str, Any] | None = None,
    ) -> None:
        self._one_prompt = type(self).format_prompt is not Agent.format_prompt
        self._prefill = "Action:" if self._one_prompt else ""
        needed = ["extract_action"] + ["get_system_prompt", "format_observation"] * (not self._one_prompt)
        if missing := [name for name in needed if getattr(type(self), name) is getattr(Agent, name)]:
            raise TypeError(f"Can't instantiate abstract class {type(self).__name__}. Write its {', '.join(missing)}.")
        self.model, self.tokenizer, self.device = model, tokenizer, device
        self.generate_config_dict = generate = keys.read(generate_config_dict or generate_config, keys.GENERATE)
        self.ppo_config = config = SimpleNamespace(**keys.read(ppo_config_dict or training_config, keys.TRAIN))
        if config.learning_rate is None:
            config.learning_rate = 5e-4 if isinstance(model, PeftModel) else 1e-5
        algorithm = keys.algorithm(config, generate["max_new_tokens"])
        self._policy = Policy(
            Adopted(model, tokenizer, device, config.seed),
            "direct",
            temperature=generate["temperature"],
            max_new_tokens=generate["max_new_tokens"],
            layout="chat",
            chat_template=None if tokenizer.chat_template else "plain",
            gradient_checkpointing=config.gradient_checkpointing,
        )
        self.ppo_trainer, self.model_ref = Learner(self._policy, algorithm), None
        self.current_batch: dict[str, list[Any]] = {"queries": [], "responses": [], "rewards": []}
        self._counts = {"replies": 0, "batches": 0}
        self._new_episode()

    def get_system_prompt(self) -> str:
        return ""

    def format_observation(self, observation: Any) -> str:
        return self.format_prompt(observation)

    def format_prompt(self, observation: Any) -> Any:
        """Orlllam's form: the whole prompt, with no history. The reply is begun with "Action:"."""
        raise NotImplementedError

    def extract_action(self, response: str) -> Any:
        raise NotImplementedError

    def llm(self, messages: Messages) -> str:
        generate, prompt = self.generate_config_dict, self._prompt(messages)
        asked = generate["stop_strings"], generate["eos_token_id"]
        stop = [item for each in asked for item in ([each] if isinstance(each, str | int) else each)]
        self._counts["replies"] += 1
        seed = derive(self.ppo_config.seed, self._counts["replies"])
        self._policy.temperature = generate["temperature"] or self._policy.temperature  # it may have been edited
        temperature = 0 if self.greedy else generate["temperature"]
        (reply,) = self._policy.model.sample([prompt.ids], generate["max_new_tokens"], temperature, stop, [seed])
        text = self._prefill + reply.text
        self._written[len(messages), text] = torch.tensor(prompt.ids), _response(reply.tokens, reply.log_probs)
        return text

    def act(self, observation: Any) -> Any:
        """The action, or None if `extract_action` raises. The reply is kept either way, and needs its reward."""
        if self._is_unpaid:
            raise RuntimeError("The last act has no reward yet. Call assign_reward after each act, even for None.")
        messages = [*self.current_episode_messages, {"role": "user", "content": self.format_observation(observation)}]
        response = self.llm(messages)
        self.current_episode_messages += [messages[-1], {"role": "assistant", "content": response}]
        self._is_unpaid = True
        try:
            return self.extract_action(response)
        except Exception:
            return None

    def assign_reward(self, reward: float) -> None:
        if not self._is_unpaid:
            raise RuntimeError("There is no act to reward. Call act first, and assign_reward once for each act.")
        check_number("The size of a reward", abs(float(reward)))
        self.current_episode_rewards.append(float(reward))
        self._is_unpaid = False

    def terminate_episode(self, train: bool = True) -> dict[str, float]:
        """Queue the episode's turns. Returns the statistics of the last update that this led to, or else {}."""
        if train and self._is_unpaid:
            raise RuntimeError("The last act has no reward. Call assign_reward first, or pass train=False.")
        if train and self.greedy:
            raise RuntimeError("Greedy replies cannot be trained on. Pass train=False, or set agent.greedy = False.")
        if train:
            samples = self.format_episode_for_ppo(self.current_episode_messages, self.current_episode_rewards)
            for queue, new in zip(self.current_batch.values(), samples, strict=True):
                queue += new
        self._new_episode()
        size, statistics = self.ppo_config.batch_size, {}
        while train and len(self.current_batch["queries"]) >= size:
            statistics = self.train_batch(*(queue[:size] for queue in self.current_batch.values()))
            self.current_batch = {name: queue[size:] for name, queue in self.current_batch.items()}
        return statistics

    def format_episode_for_ppo(self, messages: Messages, rewards: Sequence[float]) -> tuple[list[Tensor], ...]:
        """For each turn: the prompt's ids, the reply's ids as they were sampled, and the return that followed."""
        spoken = [(n, message["content"]) for n, message in enumerate(messages) if message["role"] == "assistant"]
        turns = [self._written.get((n, text)) or self._encode(messages[:n], text) for n, text in spoken]
        turns = turns[len(turns) - len(rewards) :]  # any before these are examples that a subclass put in
        queries, responses = [query for query, _ in turns], [response for _, response in turns]
        return queries, responses, list(torch.tensor(returns(rewards, self.ppo_config.gamma).tolist()))

    def train_batch(
        self, batch_queries: Sequence[Any], batch_responses: Sequence[Any], batch_rewards: Sequence[Any]
    ) -> dict[str, float]:
        """One PPO update."""
        episodes = []
        values = self._policy.model.values([_ids(query) for query in batch_queries])
        for query, response, reward, value in zip(batch_queries, batch_responses, batch_rewards, values, strict=True):
            turn = _turn_of(query, response)
            turn.log_probs = tuple(getattr(response, "log_probs", ()) or self._policy.log_probs([turn])[0].tolist())
            turn.reward, turn.value = float(reward), value
            episodes.append(Episode(0, turns=[turn], terminated=True))
        self._counts["batches"] += 1
        lr, seed = self.ppo_config.learning_rate, self._counts["batches"]
        metrics = self.ppo_trainer.update(episodes, lr, seed, on_policy=False)  # the queue may hold older replies
        metrics["mean_score"] = fmean(map(float, batch_rewards))
        return metrics | {old: metrics.get(new, 0.0) for old, new in OLD_NAMES.items()}

    def warm_start(self, examples: Sequence[tuple[Any, str]]) -> None:
        """Clone (observation, reply) pairs. With random actions in the replies, this teaches their form alone."""
        opening = self.current_episode_messages[:1]
        prompts = [[*opening, {"role": "user", "content": self.format_observation(seen)}] for seen, _ in examples]
        lessons = [
            [(_turn_of(*self._encode(prompt, reply)), 1.0)]
            for prompt, (_, reply) in zip(prompts, examples, strict=True)
        ]
        imitate(self._policy, lessons, whiten=True)
        self.ppo_trainer = Learner(self._policy, self.ppo_trainer.algorithm)  # the reference is the warmed-up model

    def save(self, folder: str | Path) -> None:
        """The weights, the optimiser and the queue. An episode under way is not saved."""
        done = [checkpoints.update_of(path) for path in checkpoints.checkpoints_in(folder)]
        queue = [
            (_ids(query), _ids(response), getattr(response, "log_probs", ()), reward)
            for query, response, reward in zip(*self.current_batch.values(), strict=True)
        ]
        state = {"update": max(done, default=0) + 1, "counts": self._counts, "queue": queue}
        resume.Checkpoint(self.ppo_trainer, Progress(state)).write(Path(folder))

    def load(self, folder: str | Path) -> None:
        """Into an agent built with the same model and adapter settings."""
        if not checkpoints.checkpoints_in(folder):
            raise FileNotFoundError(f"{folder} holds no saved agent. Give the folder that agent.save wrote.")
        state = resume.restore(checkpoints.last_sound(Path(folder)), self.ppo_trainer).state
        self._counts, queue = state["counts"], state["queue"]
        self.current_batch = {
            "queries": [torch.tensor(query) for query, *_ in queue],
            "responses": [_response(ids, log_probs) for _, ids, log_probs, _ in queue],
            "rewards": [torch.tensor(reward) for *_, reward in queue],
        }

    def _new_episode(self) -> None:
        self.current_episode_messages = [{"role": "system", "content": self.get_system_prompt()}]
        self.current_episode_rewards: list[float] = []
        self._is_unpaid = False
        self._written: dict[tuple[int, str], Exchange] = {}  # by the reply's place among the messages, and its text

    def _prompt(self, messages: Messages) -> Prompt:
        """If the episode is too long for the model, its oldest turns go."""
        chat = [(message["role"], message["content"]) for message in messages]
        system = chat.pop(0) if chat[0][0] == "system" else ("system", "")
        history = 0 if self._one_prompt else self.ppo_config.history
        chat = chat if history is None else chat[-2 * history - 1 :]
        while True:
            prompt = self._policy.chat.prompt((system, *chat), self._prefill, ())
            if len(chat) < 3 or len(prompt.ids) + self._policy.max_new_tokens <= self._policy.model.context:
                return prompt
            chat = chat[2:]

    def _encode(self, messages: Messages, reply: str) -> Exchange:
        """For a reply that was not sampled here."""
        prompt, chat = self._prompt(messages), self._policy.chat
        ids = chat.encode(spaced(prompt.text, reply.removeprefix(self._prefill).lstrip()))
        return torch.tensor(prompt.ids), torch.tensor((*ids, *self._policy.model.stop_tokens[:1]))


def _turn_of(query: Any, response: Any) -> Turn:
    ids = _ids(response)
    return Turn(None, 0, prompt_ids=_ids(query), reply_ids=ids, log_probs=(0.0,) * len(ids))


def _response(ids: Sequence[int], log_probs: Sequence[float] | None) -> Tensor:
    """LlamaGym queues a reply as a tensor of ids. Here that also carries the log-probabilities it was sampled with."""
    response: Any = torch.tensor(ids)
    response.log_probs = log_probs
    return response


def _ids(tokens: Any) -> Tokens:
    return tuple(torch.as_tensor(tokens).flatten().tolist())
