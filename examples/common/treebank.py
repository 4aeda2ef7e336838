"""CoNLL-U and CoNLL-U Plus treebanks: reading, writing, scoring, and generating a toy one."""

import itertools
import random
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from conllu.exceptions import ParseException
from conllu.parser import DEFAULT_FIELDS, parse_comment_line, parse_id_value, parse_int_value

from common.files import InputError, numbered_lines

UNKNOWN = -100  # This is how sparsemap's losses mark a head or a label that is not annotated.
BLANK = "_"


class Word(NamedTuple):
    form: str
    upos: str
    xpos: str
    head: int
    relation: str
    row: int  # its place in the sentence's lines


class Sentence(NamedTuple):
    words: list[Word]
    lines: list[str]  # as read, with comments, multiword tokens and empty nodes
    fields: Sequence[str] = DEFAULT_FIELDS  # the names of its columns

    @property
    def heads(self) -> list[int]:
        return [word.head for word in self.words]

    @property
    def forms(self) -> list[str]:
        return [word.form for word in self.words]

    def annotated(self, heads: Sequence[int], relations: Sequence[str]) -> "Sentence":
        rows = zip(self.words, heads, relations, strict=True)
        return self._replace(words=[word._replace(head=head, relation=relation) for word, head, relation in rows])


def unannotated(forms: Sequence[str]) -> Sentence:
    words = [Word(form, BLANK, BLANK, UNKNOWN, BLANK, row) for row, form in enumerate(forms)]
    return Sentence(words, [f"{row}\t{form}" + "\t_" * 8 for row, form in enumerate(forms, 1)])


def read_text(path: Path) -> list[Sentence]:
    """A sentence on each line, with blanks between its words."""
    lines = numbered_lines(path)
    for number, line in lines:
        if line.startswith("1\t") and line.count("\t") >= len(DEFAULT_FIELDS) - 1:
            raise InputError(path, "this is CoNLL-U, but a sentence on each line was expected", number)
    sentences = [unannotated(line.split()) for _, line in lines if line.strip()]
    if not sentences:
        raise InputError(path, "there are no sentences")
    return sentences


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
    upos, xpos, relation = (columns.get(name) or BLANK for name in ("upos", "xpos", "deprel"))
    return Word(columns["form"], upos, xpos, UNKNOWN if head is None else head, relation, row)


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


def format_sentence(sentence: Sentence) -> str:
    """The lines as they were read, with the heads and relations that the words have now."""
    lines = list(sentence.lines)
    for word in sentence.words:
        current = {"head": BLANK if word.head == UNKNOWN else str(word.head), "deprel": word.relation}
        lines[word.row] = "\t".join(map(current.get, sentence.fields, lines[word.row].split("\t")))
    return "\n".join(lines) + "\n\n"


def attachment_scores(gold: Sequence[Sentence], parsed: Sequence[Sentence]) -> dict[str, float]:
    """UAS and LAS as in the CoNLL 2018 shared task: punctuation counts, and subtypes such as :pass are ignored.

    UAS is over the words that have a gold head, and LAS over those that also have a relation. One with no words is
    left out.
    """
    correct: dict[str, list[bool]] = {"UAS": [], "LAS": []}
    for sentence, guesses in zip(gold, parsed, strict=True):
        for word, guess in zip(sentence.words, guesses.words, strict=True):
            if word.head != UNKNOWN:
                correct["UAS"].append(guess.head == word.head)
            if word.head != UNKNOWN and word.relation != BLANK:
                same_relation = guess.relation.split(":")[0] == word.relation.split(":")[0]
                correct["LAS"].append(guess.head == word.head and same_relation)
    return {name: 100 * sum(each) / len(each) for name, each in correct.items() if each}


def generate_treebank(size: int) -> list[Sentence]:
    """Clauses with trailing phrases, where the preposition says whether a phrase modifies the verb or a noun."""
    return [generate_sentence() for _ in range(size)]


def generate_sentence() -> Sentence:
    words: list[Word] = []

    def add(forms: str, tag: str, head: int, relation: str) -> int:
        words.append(Word(random.choice(forms.split()), tag, BLANK, head, relation, len(words)))
        return len(words)

    def add_noun_phrase(adjectives: int, head: int, relation: str) -> int:
        noun = len(words) + adjectives + 2
        add("a the", "DET", noun, "det")
        for _ in range(adjectives):
            add("old red small", "ADJ", noun, "amod")
        return add("bird cat child garden house key", "NOUN", head, relation)

    adjectives = random.randrange(3)
    add_noun_phrase(adjectives, adjectives + 3, "nsubj")
    verb = add("finds paints sees", "VERB", 0, "root")
    noun = add_noun_phrase(random.randrange(3), verb, "obj")
    for _ in range(random.randrange(4)):
        adjectives, (prepositions, head) = random.randrange(3), random.choice([("of from", noun), ("in with", verb)])
        add(prepositions, "ADP", len(words) + adjectives + 3, "case")
        noun = add_noun_phrase(adjectives, head, "obl" if head == verb else "nmod")
    add(".", "PUNCT", verb, "punct")
    return Sentence(words, [f"{w.row + 1}\t{w.form}\t_\t{w.upos}\t_\t_\t_\t_\t_\t_" for w in words])
