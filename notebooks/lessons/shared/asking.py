"""A box in which to put one question to the untrained model and to the trained one."""

from collections.abc import Callable, Sequence
from functools import wraps
from html import escape
from typing import Any

import ipywidgets as widgets

import llmrl_nb as rl
from lessons.shared.pages import as_columns, as_text


class QuestionBox(rl.Live):
    """Both models answer greedily, with the training's `system_prompt`, `reply_tokens` and `stop` unless given."""

    def __init__(
        self,
        untrained: rl.Agent,
        trained: rl.Agent,
        question: str,
        tools: Sequence[Callable[..., Any]] = (),
        **framing: Any,
    ) -> None:
        self.agents = {"Untrained": untrained, "Trained": trained}
        self.framing = trained.framing | framing
        self.question = question
        self.tools = tools

    def widget(self) -> widgets.VBox:
        box = widgets.Textarea(self.question, description="Question", layout={"width": "90%"})
        button, page = widgets.Button(description="Ask both"), widgets.HTML()

        def ask(_: Any) -> None:
            button.disabled, page.value = True, "The models are writing."
            try:
                page.value = self.answers(box.value)
            except ValueError as error:  # such as a question that is longer than the model's context
                page.value = escape(str(error))
            finally:
                button.disabled = False

        button.on_click(ask)
        return widgets.VBox([box, button, page])

    def page(self) -> str:
        return f"Run this cell in JupyterLab to ask both models a question, such as this one:{as_text(self.question)}"

    def answers(self, question: str) -> str:
        """HTML, with the models side by side."""
        answers = {name: self._answer(agent, question) for name, agent in self.agents.items()}
        return as_columns([f"<b>{name}</b>{as_text(answer)}" for name, answer in answers.items()])

    def _answer(self, agent: rl.Agent, question: str) -> str:
        calls: list[str] = []
        tools = [_noting_calls(tool, calls) for tool in self.tools]
        reply = agent.reply(question, greedy=True, tools=tools, **self.framing)
        return "\n".join([*calls, reply])


def _noting_calls(tool: Callable[..., Any], calls: list[str]) -> Callable[..., Any]:
    @wraps(tool)
    def noted(**arguments: Any) -> Any:
        calls.append(f"[{tool.__name__}({', '.join(map(repr, arguments.values()))}) failed]")
        result = tool(**arguments)
        calls[-1] = calls[-1].removesuffix("failed]") + f"gave {result!r}]"
        return result

    return noted
