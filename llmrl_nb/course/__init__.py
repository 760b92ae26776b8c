"""What the notebooks stand on: their files, their parameters and their profiles."""

from llmrl_nb.course.files import home
from llmrl_nb.course.settings import read_settings

__all__ = ["home", "read_settings"]
