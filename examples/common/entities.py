"""Named entities as IOB2 tags: reading and writing files, scoring, hiding tags, and generating toy sentences."""

import itertools
import random
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from conllu.exceptions import ParseException
from conllu.parser import parse_line

from common.files import InputError, numbered_lines

OUTSIDE, UNKNOWN = "O", "_"
FIELDS = ("number", "word", "tag")  # Universal NER has two more columns, which are not needed.


class Sentence(NamedTuple):
    words: list[str]
    tags: list[str]
    comments: Sequence[str] = ()


class Entity(NamedTuple):
    first: int
    last: int
    kind: str


class Scores(NamedTuple):
    """In percent."""

    precision: float
    recall: float
    f1: float


def read_iob2(path: Path) -> list[Sentence]:
    lines = [(number, line.strip()) for number, line in numbered_lines(path)]
    sentences, comments = [], []
    for filled, block in itertools.groupby(lines, lambda line: bool(line[1])):
        if filled:
            sentence = parse_sentence(list(block), path)
            comments += sentence.comments  # Those that stand alone go with the next sentence.
            if sentence.words:
                sentences.append(sentence._replace(comments=tuple(comments)))
                comments = []
    if not sentences:
        raise InputError(path, "there are no sentences")
    return sentences


def parse_sentence(block: Sequence[tuple[int, str]], path: Path) -> Sentence:
    words: list[str] = []
    tags: list[str] = []
    for number, line in block:
        if not line.startswith("#"):
            try:
                word, tag = parse_word(line, len(words) + 1)
                check_tag(tag, tags[-1] if tags else None)
            except ParseException as error:
                raise InputError(path, str(error), number) from None
            words.append(word)
            tags.append(tag)
    return Sentence(words, tags, [line for _, line in block if line.startswith("#")])


def parse_word(line: str, expected_number: int) -> tuple[str, str]:
    if line.count("\t") < len(FIELDS) - 1:
        raise ParseException(f"expected a number, a word and a tag, separated by tabs, found {line[:60]!r}")
    number, word, tag = (text.strip() for text in parse_line(line, FIELDS).values())
    if number != str(expected_number):
        raise ParseException(f"expected word {expected_number} or a blank line, found {number!r} in the first column")
    if not word:
        raise ParseException("the word is empty")
    return word, tag


def check_tag(tag: str, previous: str | None) -> None:
    if tag not in (OUTSIDE, UNKNOWN) and not re.fullmatch(r"[BI]-\S+", tag):
        raise ParseException(f"the third column must be O, B-TYPE, I-TYPE, or _ for an unknown tag, not {tag!r}")
    if tag.startswith("I-") and previous not in (UNKNOWN, f"B{tag[1:]}", tag):
        place = f"follow {previous}" if previous else "start a sentence"
        raise ParseException(f"{tag} cannot {place}: in IOB2, every entity starts with a B tag")


def format_sentence(sentence: Sentence) -> str:
    rows = [f"{i + 1}\t{word}\t{sentence.tags[i]}" for i, word in enumerate(sentence.words)]
    return "\n".join([*sentence.comments, *rows]) + "\n\n"


def kinds_in(sentences: Sequence[Sentence]) -> list[str]:
    return sorted({tag[2:] for sentence in sentences for tag in sentence.tags if tag not in (OUTSIDE, UNKNOWN)})


def longest_entity(sentences: Sequence[Sentence]) -> int:
    """In words. Where tags are unknown, this is the longest that the known ones force."""
    runs = (itertools.groupby(sentence.tags) for sentence in sentences)
    return 1 + max((len(list(run)) for tag, run in itertools.chain(*runs) if tag.startswith("I-")), default=0)


def entities_of(tags: Sequence[str]) -> list[Entity]:
    """The tags must be valid IOB2, and all known."""
    entities = []
    for position, tag in enumerate(tags):
        if tag.startswith("B-"):
            entities.append(Entity(position, position, tag[2:]))
        elif tag.startswith("I-"):
            entities[-1] = entities[-1]._replace(last=position)
    return entities


def entity_scores(gold: Sequence[Sentence], predicted: Sequence[Sentence]) -> Scores:
    """As in CoNLL 2003: an entity is right if both its ends and its type are, and all entities are pooled."""
    wanted, found = (
        {(index, entity) for index, sentence in enumerate(sentences) for entity in entities_of(sentence.tags)}
        for sentences in (gold, predicted)
    )
    right = 100 * len(wanted & found)
    return Scores(right / max(len(found), 1), right / max(len(wanted), 1), 2 * right / max(len(wanted) + len(found), 1))


def hide_tags(sentences: Sequence[Sentence], share: float) -> list[Sentence]:
    """Each tag becomes unknown with this probability, whatever it is."""
    return [s._replace(tags=[UNKNOWN if random.random() < share else tag for tag in s.tags]) for s in sentences]


def generate_sentences(size: int) -> list[Sentence]:
    """People, places and firms that share names, so that only the words around a name tell its type."""
    return [generate_sentence() for _ in range(size)]


def generate_sentence() -> Sentence:
    words, tags = [], []
    for _ in range(random.randint(1, 3)):
        kind, before, after = random.choice([("PER", "ask", []), ("LOC", "visit", []), ("ORG", "join", ["Ltd"])])
        name = random.sample(["Austin", "Florence", "Jordan", "Lincoln", "Sydney"], random.randint(1, 2)) + after
        rest = random.sample(["again", "now", "please", "soon"], random.randrange(3))
        words += [before, *name, *rest]
        tags += [OUTSIDE, f"B-{kind}", *[f"I-{kind}"] * (len(name) - 1), *[OUTSIDE] * len(rest)]
    return Sentence(words, tags)
