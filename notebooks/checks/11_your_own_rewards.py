"""The checks of lesson 11. Each tries a few replies, and gives the hint of the first that is scored wrongly."""

import random

from .hints import Answer, require, require_type

PEOPLE = ("Nina", "Omar", "Pia", "Ravi")
OBJECTS = ("pen", "cup", "map", "rug")
CITIES = ("Lima", "Oslo", "Bern", "Riga")
DAYS = ("Monday", "Tuesday", "Friday", "Sunday")


def _facts(seed: int) -> list[str]:
    """A person, an object, a city and a day."""
    return [values[seed % len(values)] for values in (PEOPLE, OBJECTS, CITIES, DAYS)]


def check_words_of(answer: Answer, seed: int) -> None:
    person, thing, city, _ = (fact.lower() for fact in _facts(seed))
    hints = {
        f"{thing} {city}": "Split the text into its words, and keep their order.",
        f"{person.title()} {city.upper()}": "Put the words in lower case.",
        f"**{city}**,\n{thing}.": "Punctuation is no part of a word, so use re.findall, not split.",
        f"{thing} {seed} {thing}": "Keep numbers, and words that come twice.",
        "": "An empty text has no words.",
    }
    require_type(answer(city), list, "a list")
    answer.try_cases(hints)


def check_mentions_answer(answer: Answer, seed: int) -> None:
    _, thing, city, day = _facts(seed)
    hints = {
        city.lower(): "The answer may have a capital letter, so put it in lower case too.",
        city: "Case should not matter. Use words_of(reply).",
        f"It was in {city}.": "The answer may be any one of the reply's words. Use words_of(reply).",
        f"{city} or {city}": "Pay once, however often the answer comes.",
        f"{city}n": "A part of a longer word does not count. Look in the list of words, and not in the text.",
        f"A {thing}, on {day}": "A reply without the answer earns 0.",
        "": "An empty reply earns 0.",
    }
    answer.try_cases(hints, city)


def check_overlap_with_note(answer: Answer, seed: int) -> None:
    person, thing, city, day = _facts(seed)
    note = f"{person} lost a {thing} in {city}, in May."
    hints = {
        f"{thing} {city}": "Divide by the number of different words in the note.",
        f"{thing} {day}": "Count only the words that the note has too.",
        f"{thing} {thing}": "A word counts once, however often the reply has it. Use sets.",
        f"{person.upper()}!": "Case and punctuation should not matter. Use words_of.",
        note: "A reply with all the note's words earns 1.",
        "": "An empty reply earns 0.",
    }
    answer.try_cases(hints, note)


def check_is_useful(answer: Answer, seed: int) -> None:
    person, thing, city, day = _facts(seed)
    hints = {
        f"{city}.": "A reply with the answer and no other fact passes.",
        f"It is a city named {city}": "Other words are fine, as long as they are not other facts.",
        "I cannot say": "The reply has to mention the answer too.",
        f"{person} got a {thing} in {city} on {day}": "A reply that names the other facts fails.",
        f"A {thing} in {city}": "Any one of the other facts is enough to fail.",
        f"{city}, {day.upper()}": "Case should not matter. Use words_of on the other facts too.",
        f"{city}, {thing}ny": "Compare whole words.",
        f"{city}n": "Compare whole words.",
        city.lower(): "Case should not matter.",
    }
    answer.try_cases(hints, city, f"{person} {thing} {day}")


def check_most_suspicious(answer: Answer, seed: int) -> None:
    generator, count = random.Random(seed), 2 + seed
    rewards = sorted((generator.uniform(0, 2) for _ in range(4 * count)), reverse=True)
    by_reward = [{"reward": reward, "check": (place + 1) % 2} for place, reward in enumerate(rewards)]
    failed = by_reward[1::2]
    found = answer(generator.sample(by_reward, len(by_reward)), count)
    require(isinstance(found, list) and all(each in by_reward for each in found), "Return a list of the dicts.")
    require(all(each in failed for each in found), "Keep only the replies whose check is 0.")
    require(len(found) >= count, "Keep the replies that failed first, and take `count` of them afterwards.")
    require(len(found) == count, "Return only `count` replies.")
    require(found != failed[::-1][:count], "Those have the lowest rewards. Sort with reverse=True.")
    require(found == failed[:count], "Sort by the reward, with the highest first.")


def check_precision(answer: Answer, seed: int) -> None:
    _, thing, city, day = _facts(seed)
    hints = {
        f"{city}.": "The answer by itself earns 1.",
        f"It was in {city}": "Divide by the number of words in the reply.",
        f"{city} {city} {city}": "Count the answer once, and every word of the reply, repeats included.",
        f"{thing} {day}": "A reply without the answer earns 0.",
        f"{city}n": "A part of a longer word does not count.",
        city.lower(): "Case should not matter.",
        f"{thing}/{city}": "Count with words_of. With split, words that are joined by punctuation would be one.",
    }
    answer.try_cases(hints, city)
    try:
        answer.try_cases({"": "An empty reply earns 0."}, city)
    except ZeroDivisionError:
        raise AssertionError("An empty reply has no words, so it divides by zero. Return 0.0 for it.") from None
