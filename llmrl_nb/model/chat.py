"""Chat messages to token ids, through the model's own template."""

from functools import lru_cache
from typing import Any, NamedTuple

from jinja2 import TemplateError

from llmrl_nb.episodes import Tokens

Messages = tuple[tuple[str, str], ...]  # (role, text), the system message first
PLAIN_TEMPLATE = "{% for m in messages %}{{ m.role | capitalize }}: {{ m.content }}\n{% endfor %}Assistant:\n\n"


class Prompt(NamedTuple):
    text: str
    ids: Tokens
    candidates: tuple[Tokens, ...]  # each action's ids, as they would follow the prompt


def spaced(prompt: str, words: str) -> str:
    """`words`, with the space that they need to follow `prompt`."""
    return words if prompt[-1:].isspace() else " " + words


class Chat:
    """Renders and tokenises prompts. With `bare`, they are text that no template touches."""

    def __init__(self, tokenizer: Any, template: str | None = None, bare: bool = False, seq2seq: bool = False) -> None:
        if template is None and not (bare or tokenizer.chat_template):
            raise ValueError(
                f"{tokenizer.name_or_path!r} has no chat template. Use an instruct model, or pass "
                "chat_template='plain' (or a Jinja template of your own) to the Agent."
            )
        self.tokenizer, self.bare, self.seq2seq = tokenizer, bare, seq2seq
        self.template = PLAIN_TEMPLATE if template == "plain" else template
        self._after = lru_cache(maxsize=4096)(self._tokens_after)  # prompts differ, but their ends repeat
        self.piece = lru_cache(maxsize=None)(lambda token: str(tokenizer.decode([token])))  # one token's text

    def prompt(self, messages: Messages, prefill: str, actions: tuple[str, ...]) -> Prompt:
        text = ("" if self.bare else self.render(messages)) + prefill.rstrip(" ")
        ids = self.encode(text, special=self.bare or self.seq2seq)
        return Prompt(text, ids, tuple(self.continuation(text, action) for action in actions))

    def render(self, messages: Messages) -> str:
        """The text up to where the assistant's reply starts."""
        (_, system), (_, first), *rest = messages
        try:
            text = self._apply(messages)
        except TemplateError:
            text = ""
        # Some templates refuse a system role and others drop it. Then it opens the first user message.
        return text if text and system.strip() in text else self._apply((("user", f"{system}\n\n{first}"), *rest))

    def _apply(self, messages: Messages) -> str:
        return str(
            self.tokenizer.apply_chat_template(
                [{"role": role, "content": text} for role, text in messages],
                chat_template=self.template,
                tokenize=False,
                add_generation_prompt=True,
                enable_thinking=False,
            )
        )

    def encode(self, text: str, special: bool = False) -> Tokens:
        return tuple(self.tokenizer.encode(text, add_special_tokens=special, verbose=False))

    def continuation(self, prompt: str, text: str) -> Tokens:
        """The ids of `text` as the tokenizer would write it after `prompt`."""
        return self.encode(text) if self.seq2seq else self._after(prompt[-24:], spaced(prompt, text))

    def _tokens_after(self, prompt: str, text: str) -> Tokens:
        head, whole = self.encode(prompt), self.encode(prompt + text)
        return whole[len(head) :] if whole[: len(head)] == head else self.encode(text)
