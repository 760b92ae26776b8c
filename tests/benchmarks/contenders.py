"""One contender on one piece of work, for speed.py. Each is a generator that yields how much a round did.

It yields once when it is set up. Every round has prompts that no earlier round had.
"""

import json
import sys
import tempfile
import time
from argparse import Namespace
from itertools import count, islice, pairwise
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, GenerationConfig

import llmrl_nb as rl
from llmrl_nb.episodes import Episode, Turn
from llmrl_nb.model import devices, tuned
from llmrl_nb.model.chat import Chat
from llmrl_nb.model.loading import load_tokenizer
from llmrl_nb.rollout import Game, play, play_horizon, starts
from llmrl_nb.tasks.babyai.bot import Bot
from llmrl_nb.training.learner import Learner

GROUP = 8
SHAPES = {"direct": (16, 4), "reason": (16, 24), "gsm8k": (16, 160)}  # replies a round, and their token limit


def babyai_prompts(mode, options):
    """What a trained agent would be shown: the bot's episodes, in the original's full wording. No two are equal."""
    task, agent = rl.make_task("babyai", distractors=3), rl.Agent(options.model, mode, device="cpu")
    turns = [turn for episode in play(Bot(), task, starts(0, range(100))) for turn in episode.turns]
    return list(dict.fromkeys(agent.prompt(task, Episode(0, observation=turn.observation)).text for turn in turns))


def gsm8k_prompts(options):
    chat, lines = Chat(load_tokenizer(options.model)), Path(options.gsm8k).read_text(encoding="utf-8").splitlines()
    system = ("system", "Solve the problem step by step.")
    return [chat.render((system, ("user", json.loads(line)["question"]))) for line in lines[:1000]]


def prompts_for(work, options):
    return gsm8k_prompts(options) if work == "gsm8k" else babyai_prompts(work, options)


def rewards(count):
    """They vary within every group, so that no contender can skip one."""
    return [float(index % GROUP) for index in range(count)]


def train(work, repeats, options):
    """Collection and one GRPO step, with each prompt asked `repeats` times."""
    size, limit = SHAPES[work]
    texts = iter(prompts_for(work, options))
    agent = rl.Agent(options.model, "direct", lora_layers=options.layers, device=options.device, dtype=options.dtype)
    learner = Learner(agent, rl.GRPO(minibatches=1, entropy=0.0, max_kl=None))
    yield
    for round_ in count():
        prompts = [agent.chat.encode(text) for text in islice(texts, size // repeats) for _ in range(repeats)]
        episodes = []
        for n, reply in enumerate(agent.model.sample(prompts, limit, seed=round_)):
            turn = Turn(None, 0, prompt_ids=prompts[n], reply_ids=tuple(reply.tokens), reward=rewards(size)[n])
            turn.log_probs = tuple(reply.log_probs)
            episodes.append(Episode(0, n, n // GROUP, [turn], terminated=True))
        learner.update(episodes, lr=1e-6, seed=round_)
        yield size


def trl(work, options):
    """Its times, since it has a loop of its own. Checkpointing and the KL term, which would slow it, are off."""
    from datasets import Dataset
    from peft import LoraConfig
    from transformers import TrainerCallback
    from trl import GRPOConfig, GRPOTrainer

    size, limit = SHAPES[work]
    data, network, ticks = Dataset.from_dict({"prompt": prompts_for(work, options)}), peer_network(options), []
    depth = network.config.num_hidden_layers
    layers = [f"{name}_proj" for name in ("q", "k", "v", "o", "gate", "up", "down")]
    top = list(range(depth - options.layers, depth))
    lora = LoraConfig(r=8, lora_alpha=16, target_modules=layers, layers_to_transform=top, task_type="CAUSAL_LM")

    class Clock(TrainerCallback):
        def on_step_end(self, *_, **__):
            ticks.append(now())

        on_train_begin = on_step_end

    with tempfile.TemporaryDirectory() as folder:
        config = GRPOConfig(
            folder,
            use_cpu=network.device.type == "cpu",
            bf16=False,
            activation_checkpointing=False,
            gradient_checkpointing=False,
            num_generations=GROUP,
            per_device_train_batch_size=GROUP,
            gradient_accumulation_steps=size // GROUP,
            max_completion_length=limit,
            max_steps=options.repeats,
            shuffle_dataset=False,
            disable_dropout=True,
            save_strategy="no",
            logging_strategy="no",
            report_to="none",
        )

        def reward(completions, **_):
            return rewards(len(completions))

        tokenizer = load_tokenizer(options.model)
        GRPOTrainer(
            network, reward, config, data, processing_class=tokenizer, peft_config=lora, callbacks=[Clock()]
        ).train()
    return [size / (b - a) for a, b in pairwise(ticks)]


def peer_network(options):
    device = devices.pick_device(options.device)
    dtype = devices.pick_dtype(options.dtype, device)
    return AutoModelForCausalLM.from_pretrained(options.model, dtype=dtype).to(device).eval()


def sampling(contender, options):
    """64 replies to 64 questions. A reply ends with its first paragraph or at 64 tokens, so that lengths are mixed."""
    tokenizer, texts = load_tokenizer(options.model), iter(gsm8k_prompts(options))
    stop = [tokenizer.eos_token_id, *tokenizer.encode("\n"), *tokenizer.encode("\n\n")]
    model = rl.LanguageModel(options.model, options.device, options.dtype) if contender == "sample" else None
    network = None if model else peer_network(options)
    config = GenerationConfig(max_new_tokens=64, do_sample=True, top_k=0, eos_token_id=stop, pad_token_id=stop[0])
    yield
    for round_ in count():
        prompts = [tokenizer.encode(text) for text in islice(texts, 64)]
        if model:
            yield sum(len(reply.tokens) for reply in model.sample(prompts, 64, stop=stop, seed=round_))
        elif contender == "generate":
            batch = tokenizer.pad({"input_ids": prompts}, padding_side="left", return_tensors="pt").to(network.device)
            new = network.generate(**batch, generation_config=config)[:, batch["input_ids"].shape[1] :]
            yield int((~torch.isin(new, new.new_tensor(stop))).cumprod(1).sum(1).add(1).clamp(max=64).sum())
        else:
            from transformers import ContinuousBatchingConfig

            cache = ContinuousBatchingConfig(page_size=32, num_blocks=512, max_batch_tokens=256)
            replies = network.generate_batch(prompts, config, continuous_batching_config=cache, progress_bar=False)
            yield sum(len(reply.generated_tokens) for reply in replies.values())


def score(options, dtype=None):
    """Yields the GFLOP of the weight matrices, for the tokens that were really computed."""
    model = rl.LanguageModel(options.model, options.device, dtype or options.dtype)
    head = model.base.get_output_embeddings().weight.numel()
    blocks = sum(weight.numel() for weight in model.path.blocks[0].parameters()) * len(model.path.blocks)
    texts = iter(babyai_prompts("choose", options))
    actions = [tuple(model.tokenizer.encode(f" {name}")) for name in rl.make_task("babyai").actions]
    yield
    while True:
        prompts = [tuple(model.tokenizer.encode(text)) for text in islice(texts, 4 if dtype else 32)]
        model.forget()
        model.choose([(prompt, tuple(actions)) for prompt in prompts], 1.0)
        read = len(prompts) * len({action[:n] for action in actions for n in range(len(action))})
        tokens = len(model.path.tree) - 1
        yield tokens if dtype else 2 * (tokens * blocks + read * head) / 1e9


def matmul(options):
    device = devices.pick_device(options.device)
    size = 2048 if device.type == "cpu" else 8192
    matrix = torch.randn(size, size, device=device, dtype=devices.pick_dtype(options.dtype, device))
    yield
    while True:
        yield sum(2 * (matrix @ matrix).numel() * size for _ in range(5)) / 1e9


def growth(episodes, steps, options):
    """Collection and update on states that never repeat. The steps a second should hold.

    The cache is cut to its smallest, so that the tenfold work outgrows it.
    """
    tuned.cache_bytes = lambda _: 0
    task = rl.make_task("cartpole", wording="numbers", system_prompt="Balance.")
    agent = rl.Agent(options.model, lora_layers=options.layers, device=options.device, dtype=options.dtype)
    learner = Learner(agent, rl.PPO(horizon=steps, minibatches=1, whiten=False))
    yield
    for round_ in count():
        games = [Game(task, episode) for episode in starts(round_, range(episodes))]
        learner.update(play_horizon(agent, task, games, steps, round_, episodes)[1], 1e-6, round_)
        yield episodes * steps


def rounds(work, contender, options):
    if work in SHAPES:
        return train(work, GROUP if contender == "groups" else 1, options)
    if work == "sampling":
        return sampling(contender, options)
    if work == "scoring":
        return score(options) if contender == "score" else matmul(options)
    if work == "dtype":
        fast = devices.pick_dtype("auto", devices.pick_device(options.device)) == torch.bfloat16
        return score(options, "bfloat16" if fast == (contender == "auto") else "float32")
    times = 10 if contender == "tenfold" else 1
    return growth(4 * times, 2, options) if work == "environments" else growth(4, 2 * times, options)


def now():
    if torch.accelerator.is_available():
        torch.accelerator.synchronize()
    return time.perf_counter()


def main(work, contender, options):
    if contender == "trl":
        rates = trl(work, options)
    else:
        running, rates = rounds(work, contender, options), []
        next(running)
        for _ in range(options.repeats):
            began = now()
            rates.append(next(running) / (now() - began))
    on_gpu = devices.pick_device(options.device).type == "cuda"
    print(json.dumps({"rates": rates, "device_bytes": torch.cuda.max_memory_allocated() if on_gpu else 0}))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], Namespace(**json.loads(sys.argv[3])))
