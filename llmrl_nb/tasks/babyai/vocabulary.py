"""Vocabularies: files in data/vocabularies/ that swap the words of a whole prompt."""

import re
from collections.abc import Iterable
from pathlib import Path

from llmrl_nb import typed_yaml
from llmrl_nb.checks import check_name
from llmrl_nb.course_files import home


def vocabulary_files() -> dict[str, Path]:
    return {path.stem: path for path in sorted(home().glob("data/vocabularies/*.y*ml"))}


class Vocabulary:
    """`name` is one of the course's, or a file's path, or None to swap nothing. `lexicon` is the words in use."""

    def __init__(self, name: str | Path | None, lexicon: Iterable[str]) -> None:
        self.words: dict[str, str] = {}
        self.levels: list[str] = []  # those it covers; none means all
        if name is not None:
            path = Path(str(name)).expanduser()
            if not path.is_file():
                check_name("vocabulary", name, vocabulary_files())
            self._read(path if path.is_file() else vocabulary_files()[str(name)], set(lexicon))
        phrases = "|".join(map(re.escape, sorted(self.words, key=len, reverse=True)))
        self.pattern = re.compile(rf"(?<!\w)(?:{phrases})(?!\w)")

    def __call__(self, text: str) -> str:
        """Swap whole words and phrases in one pass, the longest first."""
        return self.pattern.sub(lambda match: self.words[match[0]], text) if self.words else text

    def _read(self, path: Path, lexicon: set[str]) -> None:
        spec = typed_yaml.read(path)
        for key in spec:
            check_name(f"key in {path}:", key, ("words", "levels"))
        words, levels = spec.get("words"), spec.get("levels") or []
        if not (isinstance(words, dict) and words):
            raise ValueError(f"{path} needs `words:`, and under it indented lines such as `key: chair`.")
        self.levels = list(map(str, levels if isinstance(levels, list) else [levels]))
        known = {word for phrase in lexicon for word in re.findall(r"\w+", phrase)}
        for old, new in words.items():
            if not (isinstance(old, str) and isinstance(new, str) and old.strip() and new.strip()):
                raise ValueError(f"{path}: `{old}: {new}` must have text on both sides. Quote numbers, `no` and `on`.")
            for word in set(re.findall(r"\w+", old)) - known:
                check_name(f"word in {path}:", word, sorted(known))
            self.words[old.strip()] = new.strip()
        meanings: dict[str, str] = {}
        for old, new in ({phrase: phrase for phrase in sorted(lexicon)} | self.words).items():
            other = meanings.setdefault(new.casefold(), old)
            if other.replace("steps", "step") != old.replace("steps", "step"):  # a plural need not differ
                raise ValueError(f"{path} makes both {other!r} and {old!r} read {new!r}. Give each a word of its own.")
