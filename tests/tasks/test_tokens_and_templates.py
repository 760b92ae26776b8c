"""Mistakes in a task of the user's own, and the ways in which tokenizers and chat templates differ."""

import math

import pytest
import torch
from helpers import LLAMA, WORDS, Lamp, build_model, build_tokenizer
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

import llmrl_nb as rl
from llmrl_nb.episodes import Episode
from llmrl_nb.model.chat import Chat, tokens_after
from llmrl_nb.tasks.players import ConstantAgent

HELLO = (("user", "red"),)


def lamp_with(**members):
    return type("Mine", (Lamp,), members)


def essay_with(**members):
    members = {"make_env": Lamp().make_env, "describe": lambda self, seen: "red", "reply_tokens": 4} | members
    return type("Essay", (rl.WritingTask,), members)()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: lamp_with(describe=lambda self, seen: None)(), r"Mine\.describe returned None"),
        (lambda: lamp_with(shaping=lambda self, *_: None)(), "Mine gave a non-finite shaping.*Make shaping return"),
        (lambda: Lamp(pay=[1.0], rule="always"), "Lamp gave a non-finite reward.*environment's step"),
        (lambda: Lamp(actions={"left", "right"}), r"Lamp\.actions must be a list of names"),
        (lambda: Lamp(actions=[0, 1]), "list of names"),
        (lambda: Lamp(actions=["left", ""]), "none of them empty"),
        (lambda: Lamp, r"Write Lamp\(\) with its brackets"),
        (lambda: type("Bare", (rl.WritingTask,), {"modes": ("choose",)})(), "Bare has no environment.*PromptTask"),
    ],
)
def test_a_mistake_in_a_task_is_named_with_its_fix(tiny, make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        rl.train(rl.Agent(tiny), make(), rl.PPO(), 1, progress=False)


def test_a_tasks_name_may_hold_a_slash(tiny):
    assert rl.train(rl.Agent(tiny), Lamp(name="ALE/Pong-v5"), rl.PPO(), 0).path.name == "ALE_Pong-v5-001"


@pytest.mark.parametrize(
    "conversation",
    [
        [{"role": "user", "content": "red"}],
        ([{"role": "user", "content": "red"}], ""),
        ([("user", "red")], ""),
        [("user", "red")],
    ],
)
def test_a_conversation_may_be_dicts_or_one_user_message(tiny, conversation):
    task = essay_with(conversation=lambda self, seen: conversation)
    assert rl.Agent(tiny, "write").prompt(task, Episode(0)).text == "<user> red <end> <assistant> "


def test_an_empty_system_prompt_sends_no_message_except_in_a_run_of_format_1(tiny):
    agent = rl.Agent(tiny, "direct")
    assert "<system>" not in agent.prompt(essay_with(), Episode(0)).text
    agent.use_prompt_format(1)
    run = rl.train(agent, essay_with(), rl.PPO(episodes=2), 0, eval_episodes=2)
    assert run.load_agent().prompt(essay_with(), Episode(0)).text.startswith("<system>  <end>")


def test_a_tool_that_writes_past_the_limit_cuts_the_reply_off(tiny):
    task = essay_with(tool=lambda self, text: " red" * 9)
    turns = [episode.turns[0] for episode in rl.evaluate(rl.Agent(tiny, "write"), task, 8).episodes]
    assert {(turn.cut_off, len(turn.reply_ids)) for turn in turns if turn.forced} == {(True, 4)}


@pytest.fixture
def sentencepiece():
    pieces = ["<unk>", "<s>", "▁", "▁4", "4", ">", "=", "2", "\n", *"User:Asitanrd"]
    tokenizer = Tokenizer(models.Unigram([(piece, -1.0) for piece in dict.fromkeys(pieces)], unk_id=0))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, bos_token="<s>")


def test_forced_text_gains_no_space_from_sentencepiece(sentencepiece):
    before = sentencepiece.encode("2=", add_special_tokens=False)
    assert sentencepiece.decode(before + sentencepiece.encode("4>>4", add_special_tokens=False)) == "2= 4>>4"
    assert sentencepiece.decode([*before, *tokens_after(sentencepiece, before, "4>>4")]) == "2=4>>4"


def test_the_plain_template_gets_one_start_token(sentencepiece):
    ids = Chat(sentencepiece, "plain").prompt(HELLO, "", ()).ids
    assert ids[0] == sentencepiece.bos_token_id and ids.count(ids[0]) == 1


def test_a_reply_stops_at_the_templates_end_of_turn(tmp_path):
    folder = build_model(tmp_path, template="{% for m in messages %}{{ m.content }} <|im_end|> {% endfor %}")
    tokenizer = PreTrainedTokenizerFast.from_pretrained(folder)
    tokenizer.add_special_tokens({"additional_special_tokens": ["stop"]})
    tokenizer.chat_template = tokenizer.chat_template.replace("<|im_end|>", "stop")
    tokenizer.save_pretrained(folder)
    replies = rl.Agent(folder, "write").model.sample([[5]] * 30, 40, temperature=9.0)
    stopped = [reply for reply in replies if WORDS.index("stop") in reply.tokens]
    assert stopped and all(reply.finished and "stop" not in reply.text for reply in stopped)


def test_a_templates_date_is_fixed_and_its_open_thought_is_closed(tiny):
    assert Chat(tiny.tokenizer, "{{ strftime_now('%d %b %Y') }}").render(HELLO) == "26 Jul 2024"
    assert Chat(tiny.tokenizer, "Assistant: <think>\n").render(HELLO).rstrip().endswith("</think>")


def test_with_long_rope_a_sequence_does_not_depend_on_its_company(tmp_path):
    build_tokenizer(tmp_path, template=None)
    rope = {"rope_type": "longrope", "short_factor": [1.0] * 4, "long_factor": [8.0] * 4, "rope_theta": 100.0}
    sizes = {"vocab_size": len(WORDS), "pad_token_id": 0, "eos_token_id": 1, "original_max_position_embeddings": 16}
    config = AutoConfig.for_model("phi3", **LLAMA, **sizes, rope_parameters=rope, initializer_range=0.3)
    AutoModelForCausalLM.from_config(config).save_pretrained(tmp_path)
    model, short, long = rl.LanguageModel(tmp_path, "cpu", "float32"), [5, 6, 7, 8], [9] * 30
    torch.testing.assert_close(model.log_probs([short, long], [[7, 8]] * 2)[0], model.log_probs([short], [[7, 8]])[0])
    assert model.sample([short, long], 5)[0].log_probs == pytest.approx(model.sample([short], 5)[0].log_probs, abs=1e-5)


@pytest.mark.parametrize("reply", ["“hit”", "« hit »", "hit。", "¡Hit!"])
def test_any_languages_punctuation_may_surround_an_action(reply):
    assert rl.make_task("blackjack").parse(reply) == 1


def test_graded_rewards_have_no_success_rate_unless_the_task_defines_one(tiny):
    graded = Lamp(rule="always", pay=0.015)
    assert math.isnan(rl.evaluate(ConstantAgent(1), graded).success_rate)
    run = rl.train(rl.Agent(tiny, temperature=9.0), graded, rl.PPO(), 4)
    assert run.summary["after"]["success_rate"] is None and run.metrics["success_rate"].isna().all()
    assert not [finding for finding in rl.diagnose(run) if "reward" in finding.cause] and "PPO" in str(rl.compare("."))
    defined = lamp_with(success=lambda self, episode: episode.total_reward > 0.01)(rule="always", pay=0.015)
    assert rl.evaluate(ConstantAgent(1), defined).success_rate == 1
