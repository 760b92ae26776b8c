"""GSM8K (Cobbe et al., 2021), or problems of your own: word problems, solved in writing."""

from llmrl_nb.tasks.gsm8k.grading import is_correct
from llmrl_nb.tasks.gsm8k.problems import Problem, load_problems
from llmrl_nb.tasks.gsm8k.task import GSM8K

__all__ = ["GSM8K", "Problem", "is_correct", "load_problems"]
