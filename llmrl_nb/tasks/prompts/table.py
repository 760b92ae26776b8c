"""A table of prompts: what each row asks, and the right reply if the row holds one."""

import ast
import json
import re
from contextlib import suppress
from itertools import chain
from typing import Any

from llmrl_nb import digests
from llmrl_nb.checks import check_name
from llmrl_nb.messages import UNREADABLE, Message, text_of
from llmrl_nb.tasks.conversations import as_messages, prompt_key, with_system_prompt
from llmrl_nb.tasks.tables import column_key, read_table

# Of each kind, the first that a table has is used.
CHAT_COLUMNS = ("messages", "conversations")  # OpenAI's and ShareGPT's. A conversation there comes before any prompt
PROMPT_COLUMNS = ("prompt", "messages", "question", "conversations", "instruction")
REPLY_COLUMNS = ("reply", "completion", "response", "output", "answer")
WANTED = "a `prompt` column"
LONGEST_PROMPT = 1_000_000  # characters
# How a list of messages begins, if a cell holds it as text. Under `messages`, any list of lists or dicts is one.
LIST_OF_MESSAGES = re.compile(r"""\s*\[\s*\{\s*["'](?:role|content|from|value)["']""")
LIST_OF_TOOLS = re.compile(r"""\s*\[\s*\{\s*["'](?:type|function|name|description)["']""")
NESTED_LIST = re.compile(r"\s*\[\s*[{[(]")


class Prompts:
    """A table whose every row has been checked to hold a prompt."""

    def __init__(self, source: Any, name: str) -> None:
        self.table = read_table(source, lambda keys: any(key in keys for key in PROMPT_COLUMNS), WANTED, name)
        rows = self.table.rows
        if not rows:
            raise ValueError(f"{self.table.name} has no rows. Give it some, each with {WANTED}.")
        all_columns = dict.fromkeys(chain.from_iterable(rows))
        self.columns = {column_key(column): column for column in all_columns}  # by key
        self.prompt_column = self._first_column(PROMPT_COLUMNS)
        if self.prompt_column is None:
            raise ValueError(
                f"{self.table.name} needs {WANTED}, and has {', '.join(map(str, all_columns))}. Rename one."
            )
        for row in rows:
            if isinstance(row.get(self.prompt_column), (int, float)):
                row[self.prompt_column] = cell_text(row[self.prompt_column])
        self.digest = digests.of_text(json.dumps(rows, default=str))

        self._chat_column, self._reply_column = self._first_column(CHAT_COLUMNS), self._first_column(REPLY_COLUMNS)
        self._has_answers = "answer" in self.columns
        self._is_alpaca = self.prompt_column == self.columns.get("instruction")
        self.cells: list[Any] = []  # each row's prompt as it was given: text, or a list of messages
        self.cell_texts: list[str] = []  # each cell whole, which split rule 1 hashes
        self.tools: dict[int, list[dict[str, Any]]] = {}  # the schemas of the rows that offer some
        self._conversations: dict[int, list[Message]] = {}  # of the rows that are more than one user's message
        self._references: dict[int, list[Message]] = {}  # of those whose conversation ends with the right reply
        for index, row in enumerate(rows):
            try:
                self._read(index, row)
            except UNREADABLE as error:
                raise self._fault(index, error) from None
        self.texts = list(self.cell_texts)  # each prompt
        questions: list[Any] = list(self.cell_texts)  # each without its prefill
        frames = set()
        for index, messages in self._conversations.items():
            self.texts[index] = _joined(messages)
            questions[index] = messages[:-1] if messages[-1]["role"] == "assistant" else messages
            frames.add(_joined([each for each in messages if each["role"] in ("system", "assistant")]))
        self.keys = list(map(prompt_key, questions))
        # A system message or a prefill only frames a question, unless the rows differ more in those than in it.
        if frames and len(frames) > len(set(self.keys)):
            self.keys = list(map(prompt_key, self.texts))

    def _fault(self, index: int, error: Exception) -> ValueError:
        return ValueError(f"{self.table.where(index)}: {str(error).rstrip('.')}. Mend it, or delete the row.")

    def _first_column(self, keys: tuple[str, ...]) -> Any:
        return next((self.columns[key] for key in keys if key in self.columns), None)

    def _cell(self, row: dict[str, Any], *keys: str) -> Any:
        """From the first of these columns that the table has."""
        return row.get(self._first_column(keys))

    def _as_saved(self, cell: Any) -> Any:
        """Arrow gives each dict the keys of the others in its column, so a call would gain other tools' arguments."""
        if self.table.is_arrow and isinstance(cell, list):
            return list(map(self._as_saved, cell))
        if self.table.is_arrow and isinstance(cell, dict):
            return {key: self._as_saved(item) for key, item in cell.items() if item is not None}
        return cell

    def _read(self, index: int, row: dict[str, Any]) -> None:
        chat = row.get(self._chat_column)
        is_nested = isinstance(chat, list | tuple) and chat and isinstance(chat[0], dict | list | tuple)
        is_chat = NESTED_LIST.match(chat) if isinstance(chat, str) else is_nested
        column = self._chat_column if is_chat else self.prompt_column
        cell = self._as_saved(row.get(column)) or ""
        if self._is_alpaca and cell and (details := cell_text(self._cell(row, "input", "context")).strip()):
            cell = f"{cell}\n\n{details}"
        messages = None if isinstance(cell, str) else as_messages(cell)
        text = _joined(messages) if messages else cell.strip()
        if len(text) > LONGEST_PROMPT:
            raise ValueError(f"the {column} is longer than the limit of {LONGEST_PROMPT:,} characters")
        if isinstance(cell, str) and (is_chat or LIST_OF_MESSAGES.match(cell)):
            cell = row[column] = _parsed(text)
        self.cells.append(cell)
        self.cell_texts.append(text)
        if text and (not isinstance(cell, str) or self._is_alpaca or "prefill" in self.columns):
            self._conversations[index] = self._conversation(index, messages or as_messages(cell), column)
            text = _joined(self._conversations[index]).strip()
        if not text:
            raise ValueError(f"the {column} is missing")
        may_lack_answer = index in self._references or (self._reply_column and not self._has_answers)
        if may_lack_answer and (reference := self._reference(index)):
            row.setdefault(self.columns.setdefault("answer", "answer"), self._as_a_reply(index, reference[-1]))
        if "tools" in self.columns or "functions" in self.columns:
            self._read_tools(index, self._as_saved(self._cell(row, "tools", "functions")))

    def _as_a_reply(self, index: int, reference: Message) -> str:
        """What a reward function would get for it, which holds neither a thought nor the prefill."""
        text, last_asked = text_of(reference), self.asked(index)[-1]
        prefill = last_asked["content"] if last_asked["role"] == "assistant" else ""
        reply = text.removeprefix(prefill).rpartition("</think>")[2]
        return text if reply == text else reply.lstrip()

    def _conversation(self, index: int, messages: list[Message], column: Any) -> list[Message]:
        """A closing reply of the assistant's is the reference, together with any tool use that led to it."""
        row = self.table.rows[index]
        if self._is_alpaca:
            history = self._cell(row, "history") or []
            pairs = _parsed(history) if isinstance(history, str) else history
            earlier = [each for asked, said in pairs for each in (("user", asked), ("assistant", said))]
            messages = as_messages([*earlier, *messages])
        if self._is_alpaca or column == self.columns.get("conversations"):
            messages = with_system_prompt(messages, cell_text(self._cell(row, "system")))
        prefill = cell_text(self._cell(row, "prefill"))
        if messages[-1]["role"] == "assistant" and column != self._chat_column and self._cell(row, "completion"):
            prefill = messages.pop()["content"] + prefill  # as TRL reads such a prompt
        elif messages[-1]["role"] == "assistant":
            while messages and messages[-1]["role"] in ("assistant", "tool"):
                self._references.setdefault(index, []).insert(0, messages.pop())
        if not messages:
            raise ValueError("no question comes before the assistant's reply. To begin a reply, use a `prefill` column")
        return [*messages, {"role": "assistant", "content": prefill}] if prefill else messages

    def _read_tools(self, index: int, cell: Any) -> None:
        """A cell that is not a list of dicts is an ordinary one, for a reward function."""
        cell = _parsed(cell) if isinstance(cell, str) and LIST_OF_TOOLS.match(cell) else cell
        if isinstance(cell, list) and cell and isinstance(cell[0], dict):
            functions = [each.get("function") or each for each in cell]
            if not all(function.get("name") for function in functions):
                raise ValueError("each of the tools needs a name")
            self.tools[index] = [{"type": "function", "function": function} for function in functions]

    def _reference(self, index: int) -> list[Message]:
        """The messages that rightly follow the prompt, if the row has any."""
        return self._references.get(index) or self.reply_in(index, self._reply_column)

    def column(self, name: str) -> Any:
        """The column that a user means by that name, whatever its case and spacing."""
        check_name(f"column of {self.table.name}", column_key(name), self.columns)
        return self.columns[column_key(name)]

    def reply_in(self, index: int, column: Any) -> list[Message]:
        """A cell as the messages of a reply. In the prompt's own column, that is the close of its conversation."""
        if column is not None and column in (self._chat_column, self.prompt_column):
            return self._references.get(index, [])
        reply = self.table.rows[index].get(column)
        reply = _parsed(reply) if isinstance(reply, str) and LIST_OF_MESSAGES.match(reply) else reply
        first = reply[0] if isinstance(reply, list) and reply else reply
        if isinstance(first, dict) and (("from" in first and "value" in first) or first.get("role") == "assistant"):
            return as_messages(self._as_saved(reply))
        return [{"role": "assistant", "content": text}] if (text := cell_text(reply)) else []

    def asked(self, index: int) -> list[Message]:
        """The prompt, and then any prefill as a message of the assistant's."""
        return self._conversations.get(index) or as_messages(self.cells[index])

    def example(self, index: int, system_prompt: str = "", column: Any = None) -> list[Message]:
        """The row's conversation, which ends with its reference or the reply in `column`. A prefill has weight 0."""
        messages = with_system_prompt(self.asked(index), system_prompt)
        try:
            reference = self.reply_in(index, column) if column else self._reference(index)
        except ValueError as error:
            raise self._fault(index, error) from None
        last = reference[-1] if reference else {"role": None}
        if last["role"] != "assistant" or not 0 < len(text_of(last)) <= LONGEST_PROMPT:
            raise ValueError(
                f"{self.table.where(index)} has no reply to learn from. Give each example a `reply` of at most "
                f"{LONGEST_PROMPT:,} characters, or `messages` that end with the assistant's."
            )
        if not (self._is_alpaca or self._chat_column or index in self._references):  # a prompt is only context
            messages = [{"weight": 0} | each if each["role"] == "assistant" else each for each in messages]
        if messages[-1]["role"] == "assistant":
            messages[-1] = messages[-1] | {"weight": 0}
            reference = [
                reference[0] | {"content": reference[0]["content"].removeprefix(messages[-1]["content"])},
                *reference[1:],
            ]
        return messages + reference

    def taught_keys(self) -> frozenset[str]:
        """The prompts that fine-tuning on this table teaches: whatever comes before a message of the assistant's."""
        earlier = (
            asked[:place]
            for asked in self._conversations.values()
            for place in range(1, len(asked))
            if asked[place]["role"] == "assistant"
        )
        return frozenset((*self.keys, *map(prompt_key, earlier)))


def _joined(messages: list[Message]) -> str:
    return "\n".join(text_of(message).strip() for message in messages)


def cell_text(cell: Any) -> str:
    if isinstance(cell, dict | list | bool):
        return json.dumps(cell, ensure_ascii=False, default=str)
    is_missing = cell is None or cell != cell  # NaN alone differs from itself
    return "" if is_missing else str(cell)


def _parsed(text: str) -> Any:
    """JSON, or the Python that DataFrame.to_csv writes. There, an array has a new line in place of each comma."""
    for parse in (json.loads, ast.literal_eval):
        with suppress(MemoryError, RecursionError, SyntaxError, TypeError, ValueError):
            return parse(text)
        text = text.replace("}\n {", "}, {")
    raise ValueError("the messages are neither JSON nor a list as Python prints it")
