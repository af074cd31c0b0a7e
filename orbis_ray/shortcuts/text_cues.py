"""The cues of texts: their length, and single words or marks."""

import itertools
import re
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np

from orbis_ray.data.images.decode import Geometry
from orbis_ray.data.packed.texts import Texts
from orbis_ray.shortcuts.cue import Cue, binned

_UNSPACED = r"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\U00020000-\U000323af"
"""Thai, Lao, Burmese, Khmer, Japanese and Chinese put no spaces between words, so each character counts as one."""
_SIGNS = "".join(sign for sign in map(chr, range(0x300, 0x3100)) if unicodedata.category(sign).startswith("M"))
"""The accents and vowel signs that belong to the letter before them. One is in the lower case of the Turkish İ."""
_LETTER = rf"[^\W{_UNSPACED}]"
_CHARACTER = re.compile(rf"[{_UNSPACED}][{_SIGNS}]*")
_WORD = re.compile(rf"{_CHARACTER.pattern}|{_LETTER}(?:{_LETTER}|[{_SIGNS}])*|[^\w\s]")
"""A word or a punctuation mark."""
_PIECE = re.compile(rf"(?:{_CHARACTER.pattern}|[^\s{_UNSPACED}]+) ?")
_END = 120
"""The characters that an excerpt keeps of each end of a long text."""


def words_in(texts: Texts) -> list[set[str]]:
    """The distinct words and punctuation marks of each input, in lower case."""
    return [{word.lower() for text in row for word in _WORD.findall(text)} for row in texts.rows()]


def _pieces(text: str) -> list[str]:
    """A text's words, each with its punctuation and with a space if one follows it."""
    return _PIECE.findall(" ".join(text.split()))


def _joined(pieces: Iterable[str]) -> str:
    """The text of these pieces, with a space between any two that would otherwise become one word."""
    parts: list[str] = []
    for piece in pieces:
        if parts and not (parts[-1].endswith(" ") or _CHARACTER.match(parts[-1]) or _CHARACTER.match(piece)):
            parts.append(" ")
        parts.append(piece)
    return "".join(parts).rstrip()


class TextCue(Cue):
    """A cue of a text. In a pair, each text takes it from its counterpart."""

    def transfer(self, own: str, donor: str) -> str:
        """`own` with the cue of `donor`."""
        raise NotImplementedError

    def swapped(self, inputs: Texts, donors: Texts, geometry: Geometry) -> Texts:
        pairs = zip(inputs.rows(), donors.rows(), strict=True)
        first, *second = zip(*(map(self.transfer, own, donor) for own, donor in pairs), strict=True)
        return Texts(first, second[0] if second else None, [inputs.name(row) for row in range(len(inputs))])

    def excerpt(self, inputs: Texts, row: int) -> str:
        text = inputs.preview(row)
        return text if len(text) <= 2 * _END else f"{text[:_END]} … {text[-_END:]}"


class Length(TextCue):
    """The number of words."""

    name, breadth = "length", 1

    def measure(self, inputs: Texts) -> np.ndarray:
        return np.array([[len(_pieces(text)) for text in row] for row in inputs.rows()], float)

    def features(self, measured: np.ndarray) -> np.ndarray:
        return binned(measured)

    def transfer(self, own: str, donor: str) -> str:
        """The text is cut, or repeated, to the donor's length."""
        return _joined(itertools.islice(itertools.cycle(_pieces(own)), len(_pieces(donor))))


class Words(TextCue):
    """Whether a text has a word, or each of a few: those of a phrase, or a tag for each class."""

    def __init__(self, words: Sequence[str]) -> None:
        self.words = list(words)
        self.name = f"word {', '.join(words)}"

    @classmethod
    def named(cls, name: str) -> "Words | None":
        """The cue with a name such as `word not` or `word sent, from, iphone`."""
        words = name.removeprefix("word ").lower().split(", ")
        return cls(words) if name.startswith("word ") and all(map(_WORD.fullmatch, words)) else None

    def measure(self, inputs: Texts) -> np.ndarray:
        return self.among(words_in(inputs))

    def among(self, present: Sequence[set[str]]) -> np.ndarray:
        """What `measure` gives, from the words of each input."""
        return np.array([[word in each for word in self.words] for each in present], float)

    def transfer(self, own: str, donor: str) -> str:
        """The text loses these words, and gets the donor's at the same relative places."""
        kept = _pieces(_WORD.sub(lambda match: "" if match[0].lower() in self.words else match[0], own))
        donated = _WORD.findall(donor)
        places = [place for place, word in enumerate(donated) if word.lower() in self.words]
        others, length = max(1, len(donated) - len(places)), len(kept)
        for count, place in enumerate(places):
            kept.insert(count + round((place - count) / others * length), donated[place])
        return _joined(kept)
