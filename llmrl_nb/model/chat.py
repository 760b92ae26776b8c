"""Chat messages to token ids, and replies to messages, through the model's own template."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

from llmrl_nb import digests
from llmrl_nb.episodes import Tokens
from llmrl_nb.messages import Message, text_of
from llmrl_nb.model import templates
from llmrl_nb.model.templates import CALLS_AS_TEXT, TOOLS_IN_SYSTEM, Template

Messages = tuple[tuple[str, str], ...] | list[Message]  # a tuple holds pairs of a role and a text
PLAIN_TEMPLATE = "{% for m in messages %}{{ m.role | capitalize }}: {{ m.content }}\n{% endfor %}Assistant:\n\n"
BARE_TEMPLATE = "{% for m in messages %}{{ m.content }}\n{% endfor %}"
# A run keeps to the format that it began with. Up to format 3, no action ends in a stop token. Formats 1 and 2 show
# a call as the text that the model wrote, and no tool's return type. Format 1 also sends an empty system message, and
# gives the plain template no start token.
PROMPT_FORMAT = 4
REMEMBERED_PROMPTS = 4096
MOST_BYTES_A_CHARACTER = 4  # in UTF-8
CONTEXT_CHARACTERS = 24  # that can affect how the next word is split into tokens
BREAK = "\U000f0002"  # a private character, put inside a special token's text so that it is not read as that token
REPLY_TAGS = ("<think>", "</think>", "<tool_call>", "</tool_call>", "[TOOL_CALLS]", "<|python_tag|>")


class Prompt(NamedTuple):
    text: str  # for people: encoded again, a special token that a user wrote as text would become the real one
    ids: Tokens
    candidates: tuple[Tokens, ...]  # each action's ids, as they would follow the prompt
    prefill: str = ""  # the end of `text`, which is the start of the assistant's own


def spaced(prompt: str, words: str) -> str:
    """`words`, with the space that they need to follow `prompt`."""
    return words if prompt[-1:].isspace() else " " + words


def tokens_after(tokenizer: Any, before: Sequence[int], text: str) -> Tokens:
    """Ids that read as exactly `text` after the ids `before`. On its own, SentencePiece would open it with a space."""
    before = list(before[-CONTEXT_CHARACTERS:])
    alone = tokenizer.encode(text, add_special_tokens=False)
    newline = tokenizer.encode("\n", add_special_tokens=False)
    after_newline = tokenizer.encode("\n" + text, add_special_tokens=False)[len(newline) :]
    wanted = tokenizer.decode(before) + text
    return tuple(next((ids for ids in (alone, after_newline) if tokenizer.decode(before + ids) == wanted), alone))


@dataclass
class Chat:
    """Renders and tokenises prompts, and reads replies. With `bare`, a prompt is its messages' texts, one a line."""

    tokenizer: Any
    template: str | None = None
    bare: bool = False
    seq2seq: bool = False
    thinking: bool = False
    format: int = PROMPT_FORMAT

    def __post_init__(self) -> None:
        if self.template is None and not (self.bare or self.tokenizer.chat_template):
            raise ValueError(
                f"{self.tokenizer.name_or_path!r} has no chat template. Use an instruct model, or pass "
                "chat_template='plain' (or a Jinja template of your own) to the Agent."
            )
        self.template_for = cache(self._template_for)
        self._remembered = lru_cache(maxsize=REMEMBERED_PROMPTS)(self._prompt)
        self._after = lru_cache(maxsize=4096)(self._tokens_after)  # prompts differ, but their ends repeat
        self._decode = cache(lambda tokens: str(self.tokenizer.decode(list(tokens))))

    def _template_for(self, has_tools: bool) -> Template:
        """A tokenizer may have one template for tools, and another for the rest."""
        name = BARE_TEMPLATE if self.bare else PLAIN_TEMPLATE if self.template == "plain" else self.template
        source = self.tokenizer.get_chat_template(name, templates.TOOLS if has_tools else None)
        return Template(self.tokenizer, source, self.thinking, as_it_is=self.format == 1)

    # From messages to tokens.

    def prompt(self, messages: Messages, prefill: str, actions: tuple[str, ...], tools_json: str = "") -> Prompt:
        key = messages if isinstance(messages, tuple) else json.dumps(messages, default=str)
        return self._remembered(key, prefill.rstrip(" "), actions, tools_json)

    def _prompt(self, key: Any, prefill: str, actions: tuple[str, ...], tools_json: str) -> Prompt:
        messages = json.loads(key) if isinstance(key, str) else key
        guarded = (self._render(messages, tools_json) if messages else "") + self.as_text(prefill, REPLY_TAGS)
        text = guarded.replace(BREAK, "")
        return Prompt(text, self.encode_prompt(guarded), self.candidates(text, actions), prefill)

    def candidates(self, prompt: str, actions: Sequence[str]) -> tuple[Tokens, ...]:
        """Each action's ids. If there is "go" and "go left", all are closed, or "go" would always be the likelier."""
        all_ids = tuple(self.continuation(prompt, action) for action in actions)
        beginnings = {ids[:length] for ids in all_ids for length in range(1, len(ids))}
        if self.format < 4 or beginnings.isdisjoint(all_ids):
            return all_ids
        return tuple((*ids, self.tokenizer.eos_token_id) for ids in all_ids)

    def render(self, messages: Messages, tools_json: str = "") -> str:
        """The text up to where the assistant's reply starts."""
        return self.prompt(messages, "", (), tools_json).text

    def _render(self, given: Messages, tools_json: str) -> str:
        messages = [{"role": each[0], "content": each[1]} if isinstance(each, tuple) else each for each in given]
        if self.format > 1 and not self.bare:
            messages = [each for each in messages if each["content"] or each["role"] != "system"]
        tools = json.loads(tools_json) if tools_json else None
        template = self.template_for(bool(tools))
        messages = [self._prepared(message, template) for message in messages]
        if not (tools or any("tool_calls" in each or each["role"] == "tool" for each in messages)):
            return template.render(messages)
        if self.format < 3:
            for tool in tools or ():
                tool["function"].pop("return", None)
        if not (template.knows_tools if self.format > 2 else template.shows_tools):
            return template.render(messages, tools, before=TOOLS_IN_SYSTEM + CALLS_AS_TEXT)
        after = [earlier for earlier, each in pairwise(messages) if each["role"] == "tool"]
        if all("tool_calls" in each or each["role"] == "tool" for each in after) or template.shows_lone_results:
            with suppress(*templates.CANNOT_RENDER):  # Llama 3's refuses two calls in a reply
                return template.render(messages, tools)
        return template.render(messages, tools, before=CALLS_AS_TEXT)

    def _prepared(self, message: Message, template: Template) -> Message:
        if self.format < 3:
            return {"role": message["role"], "content": text_of(message)}
        message = self.as_text(message, REPLY_TAGS if message["role"] == "assistant" else ())
        if "[TOOL_CALLS]" in template.source:  # Mistral's take only ids of nine letters and digits
            for holder, key in ((message, "tool_call_id"), *((call, "id") for call in message.get("tool_calls", ()))):
                if key in holder and not re.fullmatch("[a-zA-Z0-9]{9}", holder[key]):
                    holder[key] = digests.of_text(holder[key])[:9]
        return message

    @cached_property
    def _control_tokens(self) -> re.Pattern[str]:
        """The special tokens, and any other added token with which the template marks a turn."""
        turns = self.template_for(False).attempt([templates.QUESTION, templates.ANSWER, templates.QUESTION])
        texts = [
            token.content
            for token in self.tokenizer.added_tokens_decoder.values()
            if token.special or (token.content in turns and token.content.strip() not in ("", *REPLY_TAGS))
        ]
        return re.compile("|".join(map(re.escape, sorted(texts, key=len, reverse=True))) or "(?!)")

    def as_text(self, value: Any, allowed: Sequence[str] = ()) -> Any:
        """A copy of a text or a message, in which no control token but those `allowed` will be read as one."""
        if isinstance(value, dict):
            return {key: self.as_text(each, allowed) for key, each in value.items()}
        if isinstance(value, list):
            return [self.as_text(each, allowed) for each in value]
        if not isinstance(value, str) or self.format < 3:
            return value
        return self._control_tokens.sub(
            lambda token: token[0] if token[0] in allowed else token[0][0] + BREAK + token[0][1:], value
        )

    @property
    def _lacks_special_tokens(self) -> bool:
        """Whether the tokenizer must add its start or end token, which a model's own template would have written."""
        return self.bare or self.seq2seq or (self.template == "plain" and self.format > 1)

    def encode_prompt(self, text: str) -> Tokens:
        if BREAK not in text:
            return self.encode(text, special=self._lacks_special_tokens)
        first, _, rest = text.partition(BREAK)
        ids, added = self.encode(first), self.encode("", special=self._lacks_special_tokens)
        ids += self.encode_after(ids, rest)
        return ids + added if self.seq2seq else added + ids

    def reads_as(self, ids: Tokens, prompt: str) -> bool:
        """Whether this tokenizer could have made those ids of that prompt."""
        again = self.encode_prompt(prompt)
        return ids == again or len({self.tokenizer.decode(each).replace(" ", "") for each in (ids, again)}) == 1

    def encode_after(self, before: Tokens, text: str) -> Tokens:
        ids: list[int] = []
        for piece in text.split(BREAK):
            ids += tokens_after(self.tokenizer, ids or before, piece)
        return tuple(ids)

    def encode(self, text: str, special: bool = False) -> Tokens:
        return tuple(self.tokenizer.encode(text, add_special_tokens=special, verbose=False))

    def continuation(self, prompt: str, text: str) -> Tokens:
        """The ids of `text` as the tokenizer would write it after `prompt`."""
        return self.encode(text) if self.seq2seq else self._after(prompt[-CONTEXT_CHARACTERS:], spaced(prompt, text))

    def _tokens_after(self, prompt: str, text: str) -> Tokens:
        head, whole = self.encode(prompt), self.encode(prompt + text)
        return whole[len(head) :] if whole[: len(head)] == head else self.encode(text)

    # Replies.

    def read(self, prompt: Prompt, reply: str, tools_json: str = "") -> Message:
        """The message that a reply gives, with its thought and its calls apart from its content."""
        tools = json.loads(tools_json) if tools_json else None
        return self.template_for(bool(tools)).read(
            prompt.text.removesuffix(prompt.prefill), prompt.prefill, reply, tools
        )

    def write(self, message: Message) -> str:
        """The reverse of `read`, for `encode_after`."""
        template = self.template_for("tool_calls" in message)
        return template.write(self._prepared(message, template) if self.format > 2 else message)

    def pieces(self, tokens: Sequence[int]) -> tuple[str, ...]:
        """Each token's text. A character that takes several tokens goes to the last, and the others get ""."""
        pieces: list[str] = []
        waiting: Tokens = ()
        for place, token in enumerate(tokens, start=1):
            waiting += (token,)
            text = self._decode(waiting)
            is_partial = text.endswith("\ufffd") and len(waiting) < MOST_BYTES_A_CHARACTER and place < len(tokens)
            pieces.append("" if is_partial else text)
            waiting = waiting if is_partial else ()
        return tuple(pieces)

    def end_of_turn(self) -> int | None:
        """The special token with which the template closes a reply. It need not be the model's own stop token."""
        closing = self.encode(self.template_for(False).closing)
        return closing[0] if closing and closing[0] in self.tokenizer.added_tokens_decoder else None

    # For an export.

    def whole_template(self, system_prompt: str) -> str | dict[str, str]:
        """Jinja by which transformers alone builds these prompts, with `system_prompt` where a chat has none."""
        text = json.dumps(system_prompt, ensure_ascii=False)
        before = templates.DEFAULT_SYSTEM.replace("TEXT", text) if system_prompt else ""
        added = self.tokenizer.decode(list(self.encode("", special=self._lacks_special_tokens)))
        if added and not self.seq2seq and self.encode(added + "User") != self.encode("User", special=True):
            added += " "  # which SentencePiece puts at the start of a text, but not after a special token
        literal = "{{ " + json.dumps(added, ensure_ascii=False) + " }}" if added else ""
        wholes = {}
        for name, template in (("default", self.template_for(False)), ("tool_use", self.template_for(True))):
            whole = before + ("" if template.knows_tools else TOOLS_IN_SYSTEM + CALLS_AS_TEXT) + template.jinja
            wholes[name] = whole.removesuffix("\n") + literal if self.seq2seq else literal + whole
        return wholes if wholes["default"] != wholes["tool_use"] else wholes["default"]
