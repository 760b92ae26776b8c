"""What a ChatTask and a PromptTask share: `max_turns` and `max_steps` are two names for one limit."""

from typing import Any

from llmrl_nb.checks import check_count
from llmrl_nb.tasks.base import WritingTask

NAMES = ("max_turns", "max_steps")


class TurnLimitedTask(WritingTask):
    max_turns: int

    def __setattr__(self, name: str, value: Any) -> None:
        if name in NAMES:
            check_count("max_turns", value)
            vars(self).update(dict.fromkeys(NAMES, value))
        super().__setattr__(name, value)

    def _set_options(self, options: dict[str, Any]) -> None:
        present_limit = self.max_steps if self._sets_a_limit() else self.max_turns
        limit = next((options[name] for name in NAMES if options.get(name) is not None), present_limit)
        super()._set_options(options | dict.fromkeys(NAMES, limit))
