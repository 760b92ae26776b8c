"""LanguageModel: a causal or encoder-decoder model from transformers, with a value head."""

import copy
import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import cache
from itertools import count
from operator import attrgetter
from pathlib import Path
from typing import Any, TypeVar

import torch
from peft import PeftModel
from torch import Tensor

from llmrl_nb import digests
from llmrl_nb.checks import PromptTooLong, as_flag, check_count, check_name, check_number
from llmrl_nb.episodes import Tokens
from llmrl_nb.model import adapters, devices, kernels, loading, origin, plain, seq2seq, tree
from llmrl_nb.model.replies import NOT_FINITE, Replies, Reply
from llmrl_nb.model.sampling import Sampler
from llmrl_nb.model.scoring import Choice, score_choices, score_replies
from llmrl_nb.model.tuned import TunedPath, new_cache, supports
from llmrl_nb.seeds import derive

T = TypeVar("T")
SMALLEST_TOKEN_BUDGET = 16


class LanguageModel:
    """A model by Hub name or folder. Its public methods are `log_probs` and `sample`.

    `tuned=False` forces the plain path. `token_budget` limits the tokens in one pass, as `tree.pack` counts them.
    `pretrained=False` keeps the word embeddings alone, and makes the other weights random.
    `kernel` is "plain" or "prepacked", for long replies on a CPU. By default it is whichever is faster here.

    `base_digest` identifies the loaded weights, in any dtype, on any device and wherever their folder is.
    `taught` holds the digests of the prompts that the present weights were trained on.
    """

    all_weights: dict[str, Tensor]  # these two are set by `trainable`
    fresh_digest: str
    asked_kernel = "auto"

    def __init__(
        self,
        name: str | Path,
        device: str = "auto",
        dtype: str = "auto",
        *,
        revision: str | None = None,
        pretrained: bool = True,
        tuned: bool = True,
        token_budget: int | None = None,
        kernel: str = "auto",
    ) -> None:
        pretrained = as_flag("pretrained", pretrained)
        check_name("kernel", kernel, ("auto", *kernels.KERNELS))
        self.asked_kernel = kernel
        self.device = devices.pick_device(device)
        self.chose_its_dtype = dtype == "auto"
        self.dtype = devices.pick_dtype(dtype, self.device)
        self.token_budget = devices.token_budget(self.device) if token_budget is None else token_budget
        check_count("token_budget", self.token_budget)
        self.name = loading.full_name(name)
        self.tokenizer = loading.load_tokenizer(self.name, revision)
        self.quantised = dtype if dtype in devices.QUANTISED else None
        if self.quantised and not pretrained:
            raise ValueError(f"Weights in {dtype} cannot be drawn afresh. Use dtype='auto' with pretrained=False.")
        self.base = loading.load_network(self.name, self.dtype, revision, self.device, self.quantised)
        folder = loading.folder_of(self.name, revision)
        self.pretrained = pretrained
        self.revision = None if folder == Path(self.name) else folder.name  # the Hub's commit
        if not pretrained:
            loading.forget_pretraining(self.base)
        self.source_files = digests.stamp_model_files(self.name)
        self.base_digest = origin.digest_of_base(folder, pretrained)  # now, since the folder may be overwritten later
        self._inspect(as_flag("tuned", tuned))
        with torch.random.fork_rng(devices=[]):
            self._use(self.base)

    def _inspect(self, tuned: bool) -> None:
        self.seq2seq, self.checkpointing = bool(self.base.config.is_encoder_decoder), False
        self.taught = self.taught_to_base = origin.taught_to_base(self.name, self.revision, self.base.config)
        config = self.base.config.get_text_config()
        self.context: int = getattr(config, "max_position_embeddings", None) or 2**20
        self.vocabulary: int = config.vocab_size
        ends = self.base.generation_config.eos_token_id
        ends = [self.tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])]
        self.stop_tokens: list[int] = [token for token in ends if token is not None]
        rope = getattr(config, "rope_parameters", None) or {}
        # Long-RoPE changes every position of a batch once one sequence is longer than this, so such a one goes alone.
        self.longest_in_company: int = self.context
        if rope.get("rope_type") == "longrope":
            self.longest_in_company = (
                rope.get("original_max_position_embeddings") or config.original_max_position_embeddings
            )
        self.tuned = tuned and supports(self.base.config)
        if self.tuned:
            # Every `trainable` copy shares these two.
            self.prefix_cache = new_cache(self.base, self.token_budget)
            self.packed = cache(kernels.pack)
        elif tuned:
            warnings.warn(
                f"{self.name} ({config.model_type}) takes the plain path, at the speed of transformers' own generate. "
                "docs/performance.md lists the architectures that are several times faster here.",
                stacklevel=1,
            )

    def __repr__(self) -> str:
        return f"LanguageModel({self.name!r})"

    @property
    def end_of_reply(self) -> Tokens:
        """What closes an example that is to be imitated."""
        return tuple(self.stop_tokens[:1])

    @property
    def kernel(self) -> str:
        return kernels.choose(self.asked_kernel, self.device, self.dtype)

    def keep_to_kernel(self, recorded: str | None) -> None:
        """A resumed run must round as it began, so the kernel that it recorded wins over this machine's timing."""
        if recorded and self.asked_kernel == "auto" and not os.environ.get(kernels.VARIABLE):
            self.asked_kernel = recorded

    def log_probs(
        self, prompts: Sequence[Iterable[int]], replies: Sequence[Iterable[int]], temperature: float = 1.0
    ) -> list[Tensor]:
        """For each reply, a tensor of its tokens' log-probabilities after its prompt."""
        check_number("temperature", temperature, zero=False)
        if len(prompts) != len(replies):
            raise ValueError(f"Got {len(prompts)} prompts and {len(replies)} replies. Give one reply for each prompt.")
        pairs = list(zip(self._checked(prompts), self._checked(replies, empty=True), strict=True))
        self.check_length(max((len(prompt) + len(reply) for prompt, reply in pairs), default=0))
        spoken = [pair for pair in pairs if pair[1]]
        flat = score_replies(self, spoken, temperature).log_probs if spoken else torch.zeros(0, device=self.device)
        return list(flat.split([len(reply) for _, reply in pairs])) if pairs else []

    @torch.no_grad()
    def sample(
        self,
        prompts: Sequence[Iterable[int]],
        max_new_tokens: int = 32,
        temperature: float = 1.0,
        stop: Sequence[str | int] = (),
        seed: int | Sequence[int] = 0,
        *,
        top_k: int = 0,
        top_p: float = 1.0,
        tool: Callable[[int, str], str] | None = None,
    ) -> list[Reply]:
        """A reply to each prompt, which ends at the model's stop token, or a string or token id in `stop`.

        Temperature 0 is greedy, with log-probabilities at temperature 1. `seed` may be one for each prompt.
        After each token, `tool(index of the prompt, reply so far)` may return text to write into the reply.
        """
        check_count("max_new_tokens", max_new_tokens)
        check_number("temperature", temperature)
        check_count("top_k", top_k, least=0)
        check_number("top_p", top_p, most=1, zero=False)
        checked = self._checked(prompts)
        self.check_length(max(map(len, checked), default=0) + max_new_tokens)
        if not isinstance(seed, Sequence):  # from the prompt and its repeat number, never its place in the batch
            repeats = {prompt: count() for prompt in checked}
            seed = [derive(seed, prompt, next(repeats[prompt])) for prompt in checked]
        stops = [stop] if isinstance(stop, str) else stop
        return Sampler(Replies(self, checked, seed, max_new_tokens, temperature, stops, top_k, top_p, tool)).run()

    @devices.advising_on_memory()
    def trainable(self, rank: int, alpha: float, layers: int | None, seed: int) -> "LanguageModel":
        """The pretrained model with a new adapter on its top `layers` blocks. Rank 0 trains all weights."""
        if self.quantised and not rank:
            raise ValueError(f"Weights in {self.quantised} cannot be trained. Use a lora_rank, or dtype='auto'.")
        model = copy.copy(self)
        model.taught = self.taught_to_base
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(derive("weights", seed))
            model._use(adapters.add_lora(self.base, rank, alpha, layers) if rank else adapters.unfreeze(self.base))
        model.all_weights = model.weights  # `train_top` may narrow `weights`, and leaves these
        model.fresh_digest = model.weights_digest()
        return model

    def share_base_with(self, other: "LanguageModel") -> None:
        """If both were loaded from the same weights in the same way, keep a single copy of those in memory."""
        how_loaded = attrgetter("base_digest", "device", "dtype")
        if how_loaded(self) == how_loaded(other) and self.pretrained and not (self.quantised or other.quantised):
            for weight, others_weight in zip(self.base.parameters(), other.base.parameters(), strict=True):
                weight.data = others_weight.data

    @property
    def rounds_coarsely(self) -> bool:
        """Whether two ways to compute one log-probability can differ by enough to matter in a ratio."""
        return self.dtype != torch.float32 or self.quantised is not None

    def weights_digest(self) -> str:
        """Identifies the present values of everything that training can move."""
        return digests.of_tensors(self.all_weights.values())

    def train_top(self, layers: int | None) -> None:
        """From now on train the adapter in the top `layers` blocks alone (None: all of it), and cache the rest."""
        blocks = adapters.find_blocks(self.network)
        adapted = [weight for name, weight in blocks.named_parameters() if "lora_" in name]
        if self.seq2seq or not adapted:
            if layers:
                raise ValueError("rl_layers needs a LoRA adapter on a causal model. Leave it as None.")
            return
        on_top = set(blocks[-(layers or 0) :].parameters())
        for weight in adapted:
            weight.requires_grad_(weight in on_top)
        if adapters.frozen_blocks(self.network) != self.frozen:
            self._use(self.wrapped, self.value_head)

    def _use(self, wrapped: Any, head: adapters.ValueHead | None = None) -> None:
        """Train whichever of these weights require gradients."""
        network = wrapped.get_base_model() if isinstance(wrapped, PeftModel) else wrapped
        self.wrapped, self.network, self.frozen = wrapped, network, adapters.frozen_blocks(network)
        self.value_head = head or adapters.ValueHead(network.get_output_embeddings().in_features).to(self.device)
        self.weights: dict[str, Tensor] = {name: w for name, w in network.named_parameters() if w.requires_grad}
        self.weights |= dict(self.value_head.named_parameters(prefix="value_head"))
        self.path = TunedPath(network, self.frozen, self.token_budget, self.prefix_cache) if self.tuned else None
        self._memos: dict[str, dict[Any, Any]] = {}
        self._version: object = None
        self._swapped = False

    @torch.no_grad()
    def choose(
        self, choices: Sequence[Choice], temperature: float, per: str = "sum"
    ) -> list[tuple[list[float], float]]:
        """Each choice's log-policy and value, remembered until the weights move."""
        memo = self.memo(f"choices at {temperature}, {per}", limit=20_000)
        if new := [choice for choice in dict.fromkeys(choices) if choice not in memo]:
            log_policy, values = self.within_memory(lambda: score_choices(self, new, temperature, per))
            if log_policy.isnan().any():
                raise FloatingPointError(NOT_FINITE)
            for choice, row, value in zip(new, log_policy.tolist(), values.tolist(), strict=True):
                memo[choice] = row[: len(choice[1])], value
        return [memo[choice] for choice in choices]

    def values(self, prompts: Sequence[Tokens]) -> list[float]:
        return [value for _, value in self.choose([(prompt, ((0,),)) for prompt in prompts], 1.0)]

    def read(self, sequences: Sequence[Tokens], tails: Sequence[int], columns: Tensor | None = None) -> plain.Reading:
        """One micro-batch, by whichever path can serve it."""
        self._notice_new_weights()
        if torch.is_grad_enabled():
            self.expire()  # a step may follow, and fused optimisers do not count theirs
        path = self.path_for(max(map(len, sequences)))
        recomputed = adapters.find_blocks(self.network) if self.checkpointing and torch.is_grad_enabled() else ()
        with self.autocast(), adapters.rerouted(recomputed, adapters.checkpointed):
            if path is None:
                return (seq2seq if self.seq2seq else plain).read(self.network, sequences, tails, columns)
            return path.read(sequences, tails, columns, not (torch.is_grad_enabled() or self._swapped))

    def within_memory(self, work: Callable[[], T]) -> T:
        """Do `work`, in smaller micro-batches if the device runs out of memory. Only a size that works is kept."""
        try:
            return work()
        except RuntimeError as error:
            if not devices.is_out_of_memory(error):
                raise
            if self.token_budget <= SMALLEST_TOKEN_BUDGET:
                raise MemoryError(
                    f"{self.name} runs out of memory on a single sequence. Shorten the prompt or the reply, or "
                    "use gradient_checkpointing=True, fewer lora_layers, dtype='4bit' or a smaller model."
                ) from error
        # Outside the handler, whose traceback would keep the failed pass's tensors.
        budget, self.token_budget = self.token_budget, self.token_budget // 2
        warnings.warn(f"Out of memory. Going on with {self.token_budget} tokens a pass.", stacklevel=2)
        try:
            return self.within_memory(work)
        except BaseException:
            self.token_budget = budget
            raise

    def path_for(self, length: int) -> TunedPath | None:
        """The tuned path, at the present budget, if it can serve sequences of this length."""
        if self.path is None or length > self.path.longest:
            return None
        self.path.budget = self.token_budget
        return self.path

    def micro_batches(self, sequences: Sequence[Tokens]) -> Iterator[list[int]]:
        shared = self.path_for(max(map(len, sequences), default=0)) is not None
        sociable = [index for index, sequence in enumerate(sequences) if len(sequence) <= self.longest_in_company]
        for batch in tree.pack([sequences[index] for index in sociable], self.token_budget, shared):
            yield [sociable[place] for place in batch]
        yield from ([index] for index, sequence in enumerate(sequences) if len(sequence) > self.longest_in_company)

    def reply_batches(self, pairs: Sequence[tuple[Tokens, Tokens]]) -> Iterator[list[int]]:
        """Micro-batches of (prompt, reply). An encoder's work is shared by the replies to one prompt."""
        if not self.seq2seq:
            return self.micro_batches([prompt + reply[:-1] for prompt, reply in pairs])
        replies: dict[Tokens, list[int]] = {}
        for index, (prompt, _) in enumerate(pairs):
            replies.setdefault(prompt, []).append(index)
        groups = list(replies.values())
        return ([index for group in batch for index in groups[group]] for batch in self.micro_batches(list(replies)))

    @contextmanager
    def autocast(self) -> Iterator[None]:
        """Around every pass. All-weights training keeps float32 weights, and multiplies in the model's dtype."""
        casting = nullcontext() if self.network.dtype == self.dtype else torch.autocast(self.device.type, self.dtype)
        with casting, devices.attention_kernels(self.device):
            yield

    def memo(self, name: str, limit: int) -> dict[Any, Any]:
        """A store for results under the present weights. It is emptied when they move, or past `limit` items."""
        self._notice_new_weights()
        if len(self._memos.setdefault(name, {})) > limit:
            self._memos[name] = {}
        return self._memos[name]

    def expire(self) -> None:
        """Treat the weights as having moved."""
        self._version = None

    def end_update(self) -> None:
        """Drop the results that a resumed run would not have, since it must round the same."""
        self.expire()
        if self.path:
            self.path.cache.make_room()
        devices.release_unused_memory(self.device)

    def _notice_new_weights(self) -> None:
        """Or that peft's `disable_adapter` has begun or ended, which shows in `requires_grad`."""
        version = [(weight._version, weight.requires_grad) for weight in self.weights.values()]
        if version != self._version:
            self._memos, self._version = {}, version
            if self.path:
                self.path.cache.expire()

    def forget(self, replay: dict[str, Tensor] | None = None) -> None:
        """Empty every cache and free its memory, so that nothing earlier shows even in rounding.

        `replay` refills the prefix cache from a history.
        """
        self._memos = {}
        if self.path:
            self.path.cache.free_memory()
            self.packed.cache_clear()
            if replay:
                self.path.replay(replay)

    def cache_history(self) -> dict[str, Tensor]:
        return self.path.history() if self.path else {}

    @devices.advising_on_memory()
    def snapshot(self) -> dict[str, Tensor]:
        return {name: weight.detach().clone() for name, weight in self.weights.items()}

    @torch.no_grad()
    def go_back_to(self, snapshot: dict[str, Tensor]) -> None:
        for name, weight in snapshot.items():
            self.all_weights[name].copy_(weight)
            self.all_weights[name].grad = None

    @contextmanager
    def using(self, snapshot: dict[str, Tensor]) -> Iterator[None]:
        """Score, without gradients, under a snapshot's weights."""
        present = {name: weight.data for name, weight in self.weights.items()}
        try:
            self._swapped = True
            for name, weight in self.weights.items():
                weight.data = snapshot[name].data
            with torch.no_grad():
                yield
        finally:
            for name, weight in self.weights.items():
                weight.data = present[name]
            self._swapped = False

    def save(self, folder: Path) -> None:
        adapters.save_weights(self.wrapped, self.value_head, folder)
        origin.write(folder, self.base_digest, self.taught)

    def check_fits(self, folder: Path) -> None:
        adapters.read_weights(self.wrapped, folder, self.base_digest)

    def load(self, folder: Path) -> None:
        adapters.load_weights(self.wrapped, self.value_head, folder, self.base_digest)
        saved = origin.read(folder)
        self.taught = saved.taught if saved else self.taught_to_base
        self.forget()

    def check_length(self, tokens: int) -> None:
        if tokens > self.context:
            raise PromptTooLong(
                f"A prompt and its reply need {tokens} tokens, but the context of {self.name} holds {self.context}. "
                "Shorten the prompt or max_new_tokens, or use a model with a longer context."
            )

    def _checked(self, sequences: Sequence[Iterable[int]], empty: bool = False) -> list[Tokens]:
        if any(isinstance(sequence, str | int) for sequence in sequences):
            raise TypeError("Give a list of lists of token ids. To ask a question in words, use agent.reply(text).")
        checked = [tuple(map(int, sequence)) for sequence in sequences]
        if not empty and not all(checked):
            raise ValueError("A prompt is empty. Give each at least one token.")
        if any(min(tokens) < 0 or max(tokens) >= self.vocabulary for tokens in checked if tokens):
            raise ValueError(f"Token ids must lie from 0 to {self.vocabulary - 1}. Use this model's own tokenizer.")
        return checked
