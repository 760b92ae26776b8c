"""The checks of lesson 12."""

import json
import random
from inspect import signature

import torch

from .hints import Answer, require, require_pairs, require_result, require_type

NAMES = ("Nina Roy", "Omar Bell", "Pia Lund", "Ravi Cole", "Zoë Marsh", "Ted O'Neil")


def _people(seed: int) -> list[str]:
    return random.Random(seed).sample(NAMES, 3)


def check_make_tool(answer: Answer, seed: int) -> None:
    person, manager, stranger = _people(seed)
    tool = answer.function({person: manager})
    require(callable(tool), "make_tool should end with `return manager_of`, with no brackets.")
    require_result(tool(person))
    require(tool(person) == manager, "Return the name that the dict holds for that person.")
    try:
        tool(stranger)
    except KeyError:
        raise AssertionError("An unknown name gives a bare KeyError. Raise a ValueError that explains.") from None
    except ValueError as error:
        require(stranger in str(error), "Put the unknown name in the error's message.")
    else:
        raise AssertionError("For a name that is not in the dict, raise a ValueError.")
    require(tool.__doc__, "Give the tool a docstring, which tells the model its use.")
    require(tool.__name__ == "manager_of", "Keep the tool's name, manager_of. The examples call it by that.")
    arguments = signature(tool, eval_str=True).parameters
    require(list(arguments) == ["name"], "Keep the argument's name, `name`. The examples call it by that.")
    require(arguments["name"].annotation is str, "A name is text, so its type hint is `str`.")


def check_names_answer(answer: Answer, seed: int) -> None:
    name, other, _ = _people(seed)
    call = json.dumps({"name": "manager_of", "arguments": {"name": name}})
    hints = {
        name: "The answer by itself earns 1. If you put one text in lower case, do so with the other too.",
        f"It is {name}.": "The answer may be anywhere in the reply. Use `in`.",
        name.upper(): "Case should not matter.",
        f"{name.split()[0]} {other.split()[1]}": "The whole name has to be there.",
        f"<tool_call>\n{call}\n</tool_call>": "A reply that calls the tool is no answer, and earns 0.",
        f"Let me ask.\n<tool_call>\n{call}\n</tool_call>": "A call may come anywhere in the reply. Use `in`.",
        "": "An empty reply earns 0.",
    }
    answer.try_cases(hints, name)


def check_write_call(answer: Answer, seed: int) -> None:
    expected = answer.run(f"room_{seed}", {"person": NAMES[seed % 4], "floor": seed})
    text = answer.result
    require_type(text, str, "text")
    require("<tool_call>" in text and "</tool_call>" in text, "Put the JSON between <tool_call> and </tool_call>.")
    require("'" not in text, "JSON has double quotes, and a printed dict has single ones. Use json.dumps.")
    require(text.count("\n") == 2, "Write three lines: the opening tag, the JSON and the closing tag.")
    require(text == expected, f"It gave {text!r:.200}, and should have given {expected!r}.")


def check_worked_example(answer: Answer, seed: int) -> None:
    person, manager, top = random.Random(seed).sample(NAMES[:4], 3)
    row = {"prompt": f"Who is two steps above {person}?", "person": person, "manager": manager, "answer": top}
    hints = (
        "The first message is the row's prompt.",
        'The first call asks manager_of about row["person"].',
        "The first result is the bare name of that person's manager.",
        "The second call asks about the first call's result.",
        "The second result is the bare answer.",
        'The last reply is "It is ", the answer and a full stop.',
    )
    expected, messages = answer.solution(row), answer(row)
    require_pairs(messages, "(role, text)")
    require(len(messages) == len(expected), "There are six messages: the question, three replies and two results.")
    for place, (role, text) in enumerate(messages):
        right_role, right_text = expected[place]
        require(role == right_role, f"Message {place + 1} should have the role {right_role!r}, not {role!r}.")
        require(text == right_text, f"{hints[place]} Yours is {text!r:.120}.")


def check_trained_mask(answer: Answer, seed: int) -> None:
    generator = random.Random(seed)
    stop_id, start, assistant, end, user, *words = generator.sample(range(100), 9)
    opening = [start, assistant, end]
    not_the_models = "The user's messages and a tool's results are not trained. Wait for the whole opening."
    # Each stretch of tokens, and the hint if it is marked wrongly.
    stretches = [([start], "Nothing before the first opening is trained.")]
    for reply_hint in (
        "A reply is trained from its very first token.",
        *2 * ["Train every reply, not only the first."],
    ):
        stretches += [
            ([user, end, *generator.sample(words, 2)], not_the_models),
            ([stop_id], "The stop token of another's message is not trained."),
            (opening, "The template writes the opening, so none of it is trained."),
            (generator.choices(words, k=generator.randint(1, 4)), reply_hint),
            ([stop_id], "The model chooses the stop token that ends its reply, so that is trained."),
            ([start], "A reply ends with its stop token. What follows is not trained."),
        ]
    token_ids = [token for tokens, _ in stretches for token in tokens]
    hints = [hint for tokens, hint in stretches for _ in tokens]
    expected, mask = answer.solution(token_ids, opening, stop_id), answer(token_ids, opening, stop_id)
    require(isinstance(mask, list) and all(isinstance(each, bool) for each in mask), "Return a list of True and False.")
    require(len(mask) == len(hints), f"There are {len(hints)} tokens, and your mask has {len(mask)} items.")
    for given, is_trained, hint in zip(mask, expected, hints, strict=True):
        require(given == is_trained, hint)


def check_supervised_loss(answer: Answer, seed: int) -> None:
    log_probs = (-5 * torch.rand(7 + seed)).requires_grad_()
    mask = torch.arange(len(log_probs)) % 3 != 0
    expected = answer.run(log_probs, mask)
    mistakes = {
        "The loss is minimised, so negate the log-probabilities.": -expected,
        "That trains on every token. Use the mask.": -log_probs.mean(),
        "Take the mean, not the sum.": expected * mask.sum(),
        "Divide by the number of trained tokens, not of all tokens.": expected * mask.sum() / len(mask),
    }
    answer.compare(mistakes, "Take the mean of -log_probs where the mask is True.")
