"""The checks of lesson 10. They use models with a few thousand random weights, so each takes a moment."""

from functools import partial
from inspect import isgenerator
from itertools import islice
from typing import Any

import torch
from torch import Tensor, nn
from transformers import GenerationConfig, LlamaConfig, LlamaForCausalLM

from .hints import TOLERANCE, Answer, compare, require, require_tensor
from .toy_game import STALE, UNMOVED

VOCABULARY = 80
DEFAULT_TOP_K = 50  # transformers'
MANY_REPLIES = 3000
SAMPLING_NOISE = 0.1  # the most total variation that chance gives MANY_REPLIES, with a wide margin


def _tiny_model() -> Any:
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    return LlamaForCausalLM(LlamaConfig(vocab_size=VOCABULARY, initializer_range=0.5, **sizes)).eval()


def _tokens(rows: int, columns: int) -> Tensor:
    return torch.randint(VOCABULARY, (rows, columns))


def check_sample_group(answer: Answer, seed: int) -> None:
    """The model gives the same probabilities after any text, and comes with sampling settings, as many do."""
    policy, logits = _tiny_model(), torch.linspace(0, 2.5, VOCABULARY)[torch.randperm(VOCABULARY)]
    policy.lm_head = nn.Linear(policy.lm_head.in_features, VOCABULARY)
    policy.lm_head.load_state_dict({"weight": torch.zeros_like(policy.lm_head.weight), "bias": logits})
    policy.generation_config = GenerationConfig(do_sample=True, temperature=0.5, top_p=0.7, repetition_penalty=9.0)
    likeliest = logits.topk(11 + seed).indices  # a repetition penalty shows best on these
    prompt_ids, reply_tokens, stop_id = likeliest[None, 1:], 3 + seed, int(likeliest[0])

    replies = answer(policy, prompt_ids.clone(), MANY_REPLIES, reply_tokens, stop_id)
    require_tensor(replies)
    require(replies.ndim == 2 and len(replies) == MANY_REPLIES, "Return one row for each of `group_size` replies.")
    require(not replies.is_floating_point(), "Return token ids, which are whole numbers.")
    has_prompt = torch.equal(replies[:1, : prompt_ids.shape[1]], prompt_ids)
    require(not has_prompt, "Each row still starts with the prompt, so its tokens would be in the loss. Cut it off.")

    counts = replies[:, 0].bincount(minlength=VOCABULARY)
    distinct = int(counts.count_nonzero())
    require(distinct > 1, "Every reply is the same, so this is greedy decoding. Pass do_sample=True.")
    require(
        replies.shape[1] == reply_tokens, "The longest reply should have `reply_tokens` tokens: use max_new_tokens."
    )
    require(distinct != DEFAULT_TOP_K, "Only 50 different tokens ever come: top-k is still on. Pass top_k=0.")
    require(distinct > DEFAULT_TOP_K, "Unlikely tokens never come: top-p or top-k is on. Pass top_p=1.0 and top_k=0.")
    total_variation = (counts / MANY_REPLIES - logits.softmax(0)).abs().sum() / 2
    hint = "The samples do not follow the model's probabilities. Pass temperature=1.0 and repetition_penalty=1.0."
    require(total_variation < SAMPLING_NOISE, hint)
    after_a_stop = replies[replies[:, 0] == stop_id]
    require((after_a_stop == stop_id).all(), "A reply goes on after its stop token. Set eos_token_id and pad_token_id.")


def check_reply_mask(answer: Answer, seed: int) -> None:
    columns, stop_id = 5 + seed, VOCABULARY + seed
    words_before_stop = torch.randperm(columns + 1)[:, None]  # from a reply that is empty to one that was cut off
    places = torch.arange(columns)
    replies = _tokens(columns + 1, columns).masked_fill(places >= words_before_stop, stop_id)
    expected = answer.run(replies, stop_id)
    mistakes = {
        "The stop token is masked out. The model chose it, so it counts. Only its repeats are padding.": (
            places < words_before_stop
        ),
        "The padding counts as well. Everything after a reply's first stop token should be False.": (
            torch.ones_like(expected)
        ),
        "A reply that was cut off has no stop token, and all its tokens count.": (
            places <= words_before_stop % columns
        ),
        "The mask is the wrong way round. True marks the tokens that the model chose.": ~expected,
    }
    answer.compare(mistakes, "A token counts if no stop token comes before it.")
    require(answer.result.dtype == torch.bool, "Return True and False, not 1 and 0, which would index by place.")


def check_token_log_probs(answer: Answer, seed: int) -> None:
    policy, prompt_length = _tiny_model(), 4 + seed
    prompt_ids, reply_ids = _tokens(1, prompt_length), _tokens(3 + seed, 5)
    tokens = torch.cat([prompt_ids.expand(len(reply_ids), -1), reply_ids], dim=1)
    logits = policy(tokens).logits.detach()
    log_probs = logits.log_softmax(dim=2)

    def picked(table: Tensor, ids: Tensor = reply_ids) -> Tensor:
        return table.take_along_dim(ids[:, :, None], dim=2)[:, :, 0]

    expected = answer.run(policy, prompt_ids, reply_ids)
    mistakes = {
        "Off by one. The logits at a position predict the next token, so start at the prompt's last position.": (
            picked(log_probs[:, prompt_length:])
        ),
        "Off by one, too early. The prompt's last position predicts the reply's first token.": (
            picked(log_probs[:, prompt_length - 2 : -2])
        ),
        "The prompt's tokens are included, and would be in the loss. Keep the reply's alone.": (
            picked(log_probs[:, :-1], tokens[:, 1:])
        ),
        "These are logits. Take log_softmax over the vocabulary first.": picked(logits[:, prompt_length - 1 : -1]),
        "These are probabilities. Use log_softmax, not softmax.": expected.exp(),
        "Return a number for each token, and do not sum them.": expected.sum(dim=1),
    }
    answer.compare(mistakes, "Run the model on prompt and reply together, and pick each reply token's entry.")


def check_group_advantages(answer: Answer, seed: int) -> None:
    rewards = 3 * torch.rand(4 + seed)
    answer.run(rewards)
    centred = rewards - rewards.mean()
    mistakes = {
        "You subtracted the mean. Now divide by the standard deviation.": centred,
        "Subtract the group's mean first: it is the baseline.": rewards / rewards.std(),
        "That divides by the variance. Divide by the standard deviation.": centred / rewards.var(),
        "Use torch's own .std(), which divides by G - 1 and not by G.": centred / rewards.std(correction=0),
    }
    answer.compare(mistakes, "Subtract the mean, and divide by the standard deviation.")
    tied = answer(torch.ones(len(rewards)))
    require(tied.abs().max() < TOLERANCE, "A tied group gives NaN, as 0 / 0. Add 1e-4 to the divisor.")


def check_clipped_loss(answer: Answer, seed: int) -> None:
    """There are as many tokens as replies, so an advantage on the wrong axis gives wrong values and no error."""
    size, clip_low, clip_high = 8 + seed, 0.1 + seed / 50, 0.3
    logratio = (torch.rand(size, size) - 0.5).mul(2).requires_grad_()
    advantages = (torch.rand(size) + 0.5) * (-1) ** torch.arange(size)
    expected = answer.run(logratio, advantages, clip_low, clip_high)
    loss = partial(answer.solution, advantages=advantages, clip_low=clip_low, clip_high=clip_high)
    ratio, by_reply = logratio.exp(), advantages[:, None]
    unclipped, clipped = -by_reply * ratio, -by_reply * ratio.clamp(1 - clip_low, 1 + clip_high)
    mistakes = {
        "That is the objective. A loss is minimised, so negate it.": -expected,
        "The ratio is never clipped. Take the minimum of the two terms.": unclipped,
        "The ratio is always clipped. Take the minimum, so that a step in the wrong direction still costs.": clipped,
        "You kept the larger objective. Keep the smaller one.": torch.minimum(clipped, unclipped),
        "Only the upper limit applies. Clip at 1 - clip_low too.": loss(logratio, clip_low=1),
        "The upper limit is 1 + clip_high.": loss(logratio, clip_high=clip_low),
        "The advantages run along the tokens. A reply is a row, so use advantages[:, None].": loss(logratio.T).T,
        "The argument is the log of the ratio. Take .exp() first.": (
            -by_reply * torch.where(by_reply > 0, logratio, logratio.clamp(min=1 - clip_low))
        ),
        "Return a loss for each token. The average comes later, with the mask.": expected.mean(),
    }
    answer.compare(mistakes, "The loss is -min(ratio * A, clipped ratio * A), for each token.")


def check_kl_estimate(answer: Answer, seed: int) -> None:
    log_probs, reference_log_probs = -2 * torch.rand(2, 3 + seed, 4)
    log_q = reference_log_probs - log_probs
    expected = answer.run(log_probs.requires_grad_(), reference_log_probs)
    mistakes = {
        "The ratio is upside down. q is the reference's probability over the policy's.": (-log_q).expm1() + log_q,
        "That is -log q alone, which can be negative. Add q - 1.": -log_q,
        "Subtract 1, so that equal policies give 0.": expected + 1,
        "Return an estimate for each token. The average comes later, with the mask.": expected.mean(),
    }
    answer.compare(mistakes, "With log q = reference_log_probs - log_probs, the estimate is q - 1 - log q.")


def check_train(answer: Answer, seed: int) -> None:
    """The policy is one linear layer. A group is a target for its weights, and the loss is the squared distance."""
    updates, learning_rate = 3 + seed, 0.3
    start, targets = torch.randn(1, 4), 5 * torch.randn(updates, 2, 1, 4)
    batches = [list(batch) for batch in targets]

    def loss_of(policy: Any, target: Tensor) -> Tensor:
        return ((policy.weight - target) ** 2).sum()

    def new_policy() -> Any:
        policy = nn.Linear(4, 1, bias=False)
        policy.load_state_dict({"weight": start})
        return policy

    def weights_after(without: str = "") -> Tensor:
        policy = new_policy()
        optimiser = torch.optim.Adam(policy.parameters())
        for update, batch in enumerate(batches):
            optimiser.param_groups[0]["lr"] = learning_rate * (1 if without == "decay" else 1 - update / updates)
            for part in [batch] if without == "a step for each group" else [[group] for group in batch]:
                if without != "zero_grad":
                    optimiser.zero_grad()
                torch.autograd.backward([loss_of(policy, group) for group in part])
                nn.utils.clip_grad_norm_(policy.parameters(), torch.inf if without == "clipping" else 1.0)
                optimiser.step()
        return policy.weight

    policy = new_policy()
    collected: list[list[Tensor]] = []

    def collect_batch(policy: Any) -> list[Tensor]:
        require(len(collected) < updates, "Call collect_batch once for each update, and no more.")
        collected.append(batches[len(collected)])
        return collected[-1]

    training = answer.function(policy, collect_batch, loss_of, updates, learning_rate)
    require(isgenerator(training), "Your function yields nothing. End each update with `yield groups`.")
    yielded = list(islice(training, updates + 1))
    require(len(collected) == updates, "Collect a fresh batch in every update: old replies say little of a new policy.")
    yields_batches = [id(batch) for batch in yielded] == [id(batch) for batch in collected]
    require(yields_batches, "Yield the list of groups once for each update, after its last step.")
    mistakes = {
        UNMOVED: start,
        STALE: weights_after("zero_grad"),
        "Clip the gradient's norm to 1, between backward() and step().": weights_after("clipping"),
        "The learning rate never falls. Call schedule.step() once in each update.": weights_after("decay"),
        "Take a step for each group, and not one for the whole batch.": weights_after("a step for each group"),
    }
    order = "For each group: the loss, zero_grad, backward, clip, step. Then schedule.step(), once for the update."
    compare(policy.weight, weights_after(), mistakes, order)
