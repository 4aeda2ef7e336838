"""CoNLL-U and CoNLL-U Plus treebanks: reading, writing predictions, and generating a toy one."""

import itertools
import random
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from conllu.exceptions import ParseException
from conllu.parser import DEFAULT_FIELDS, parse_comment_line, parse_id_value, parse_int_value

from common.files import InputError, numbered_lines

UNKNOWN_HEAD = -1


class Word(NamedTuple):
    form: str
    upos: str
    xpos: str
    head: int
    row: int  # its place in the sentence's lines


class Sentence(NamedTuple):
    words: list[Word]
    lines: list[str]  # as read, with comments, multiword tokens and empty nodes
    fields: Sequence[str] = DEFAULT_FIELDS  # the names of its columns

    @property
    def heads(self) -> list[int]:
        return [word.head for word in self.words]

    @property
    def is_tree(self) -> bool:
        """Whether it is fully annotated and has one root. The reader has already ruled out cycles."""
        return UNKNOWN_HEAD not in self.heads and self.heads.count(0) == 1


def read_treebank(path: Path) -> list[Sentence]:
    sentences = parse_lines(numbered_lines(path), path)
    if not sentences:
        raise InputError(path, "there are no sentences")
    return sentences


def parse_lines(lines: Iterable[tuple[int, str]], path: Path) -> list[Sentence]:
    blocks = [list(block) for filled, block in itertools.groupby(lines, lambda line: bool(line[1].strip())) if filled]
    fields, sentences, comments = DEFAULT_FIELDS, [], []
    for block in blocks:
        fields = declared_fields(block, path) or fields
        sentence = parse_sentence(comments + block, fields, path)
        if sentence.words:
            sentences.append(sentence)
        # Comments that stand alone go with the next sentence, so that the output keeps them.
        comments = [] if sentence.words else [line for line in comments + block if line[1].lstrip().startswith("#")]
    return sentences


def declared_fields(block: list[tuple[int, str]], path: Path) -> Sequence[str]:
    """CoNLL-U Plus names its columns in a comment."""
    for number, line in block:
        if line.startswith("#") and (names := dict(parse_comment_line(line)).get("global.columns")):
            if missing := {"ID", "FORM", "HEAD"}.difference(names.upper().split()):
                raise InputError(path, f"global.columns lacks {min(missing)}", number)
            return tuple(names.lower().split())
    return ()


def parse_sentence(block: list[tuple[int, str]], fields: Sequence[str], path: Path) -> Sentence:
    words: list[Word] = []
    lines = [line.strip() for _, line in block]
    for row, line in enumerate(lines):
        try:
            if not line.startswith("#") and (word := parse_word(line, fields, len(words) + 1, row)):
                words.append(word)
        except ParseException as error:
            raise InputError(path, str(error), block[row][0]) from None
    check_heads(words, path, [number for number, _ in block])
    return Sentence(words, lines, fields)


def parse_word(line: str, fields: Sequence[str], expected_id: int, row: int) -> Word | None:
    """Returns None for a multiword token or an empty node, since neither is part of the tree."""
    texts = [text.strip() for text in line.split("\t")]
    if len(texts) != len(fields):
        raise ParseException(f"expected {len(fields)} columns separated by tabs, found {len(texts)} in {line[:60]!r}")
    columns = dict(zip(fields, texts, strict=True))
    found_id = parse_id_value(columns["id"])
    if isinstance(found_id, tuple):
        return None
    if found_id != expected_id:
        raise ParseException(f"expected word {expected_id} or a blank line, found ID {columns['id']}")
    if not columns["head"]:
        raise ParseException("the head is empty; write _ for an unknown head")
    head = parse_int_value(columns["head"])
    if head is not None and head < 0:
        raise ParseException(f"head {head} is negative; write _ for an unknown head")
    upos, xpos = (columns.get(name) or "_" for name in ("upos", "xpos"))
    return Word(columns["form"], upos, xpos, UNKNOWN_HEAD if head is None else head, row)


def check_heads(words: list[Word], path: Path, numbers: list[int]) -> None:
    for word in words:
        if word.head > len(words):
            message = f"head {word.head} is past the last word of the sentence, which ends on line {numbers[-1]}"
            raise InputError(path, message, numbers[word.row])
    for ancestor in words:
        for _ in words:
            if ancestor.head <= 0:
                break
            ancestor = words[ancestor.head - 1]
        else:
            raise InputError(path, f"the word {ancestor.form!r} is on a cycle of heads", numbers[ancestor.row])


def format_prediction(sentence: Sentence, heads: Sequence[int]) -> str:
    """The sentence as it was read, but for HEAD and DEPREL. No relations are predicted, so they are root or dep."""
    lines = list(sentence.lines)
    for word, head in zip(sentence.words, heads, strict=True):
        predicted = {"head": str(head), "deprel": "dep" if head else "root"}
        lines[word.row] = "\t".join(map(predicted.get, sentence.fields, lines[word.row].split("\t")))
    return "\n".join(lines) + "\n\n"


def generate_treebank(size: int) -> list[Sentence]:
    """Clauses with trailing phrases, where the preposition says whether a phrase modifies the verb or a noun."""
    return [generate_sentence() for _ in range(size)]


def generate_sentence() -> Sentence:
    words: list[Word] = []

    def add(forms: str, tag: str, head: int) -> int:
        words.append(Word(random.choice(forms.split()), tag, "_", head, len(words)))
        return len(words)

    def add_noun_phrase(adjectives: int, head: int) -> int:
        noun = len(words) + adjectives + 2
        add("a the", "DET", noun)
        for _ in range(adjectives):
            add("old red small", "ADJ", noun)
        return add("bird cat child garden house key", "NOUN", head)

    adjectives = random.randrange(3)
    add_noun_phrase(adjectives, head=adjectives + 3)
    verb = add("finds paints sees", "VERB", 0)
    noun = add_noun_phrase(random.randrange(3), verb)
    for _ in range(random.randrange(4)):
        adjectives, (prepositions, head) = random.randrange(3), random.choice([("of from", noun), ("in with", verb)])
        add(prepositions, "ADP", len(words) + adjectives + 3)
        noun = add_noun_phrase(adjectives, head)
    add(".", "PUNCT", verb)
    return Sentence(words, [f"{w.row + 1}\t{w.form}\t_\t{w.upos}\t_\t_\t{w.head}\t_\t_\t_" for w in words])
