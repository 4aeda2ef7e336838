"""Pronunciation lexicons: on each line a word, a tab, and its phones with spaces between them.

A field may be quoted, as spreadsheets and pandas write it.
"""

import random
import re
import unicodedata
from pathlib import Path
from typing import NamedTuple

from common.files import InputError, numbered_lines, tab_separated

# The spelling of the generated language, applied in order.
RULES = {"ch": "ʃ", "c(?=[ei])": "s", "c": "k", "x": "ks", "ou": "u", "(?<=[aiou])s(?=[aeiou])": "z", "e$": ""}


class Entry(NamedTuple):
    word: str
    phones: tuple[str, ...]


def read_lexicon(path: Path) -> list[Entry]:
    entries = []
    for number, line in numbered_lines(path):
        # Some editors save an accented letter as two characters.
        columns = tab_separated(path, number, unicodedata.normalize("NFC", line).rstrip())
        if not any(columns):
            continue
        if len(columns) != 2 or not all(columns):
            raise InputError(path, f"expected a word, one tab and its phones, found {line!r}", number)
        entries.append(Entry(columns[0], tuple(columns[1].split())))
    if not entries:
        raise InputError(path, "it holds no words")
    return entries


def generate_lexicon(size: int) -> list[Entry]:
    """Distinct words of a language in which a letter's sound depends on its neighbours."""
    entries: dict[str, Entry] = {}
    while len(entries) < size:
        word = sounds = "".join(
            random.choice(["ch", *"clmrstx"]) + random.choice(["ou", *"aeio"]) for _ in range(random.randint(1, 3))
        )
        for pattern, sound in RULES.items():
            sounds = re.sub(pattern, sound, sounds)
        entries[word] = Entry(word, tuple(sounds))
    return random.sample(list(entries.values()), size)
