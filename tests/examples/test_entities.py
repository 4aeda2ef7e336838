"""IOB2 files are read as people save them, and entities are scored as CoNLL 2003 does."""

import pytest
from common.entities import (
    Sentence,
    entities_of,
    entity_scores,
    format_sentence,
    generate_sentences,
    hide_tags,
    longest_entity,
    read_iob2,
)
from common.files import InputError
from support.example_files import SAVED_AS

TEXT = (
    "# newdoc\n\n# text = Hà Nội # _\n1\tHà Nội\tB-LOC\t-\tann\n2\t#\tO\t-\t-\n3\t_\t_\t-\t-\n\n"
    '1\t"\t_\n2\tArt\tI-WORK-OF-ART\n\n'
)
SENTENCES = [
    Sentence(["Hà Nội", "#", "_"], ["B-LOC", "O", "_"], ("# newdoc", "# text = Hà Nội # _")),
    Sentence(['"', "Art"], ["_", "I-WORK-OF-ART"]),
]


def tagged(*texts):
    return [Sentence(["word"] * len(text.split()), text.split()) for text in texts]


@pytest.mark.parametrize("saved_as", SAVED_AS)
def test_a_file_reads_the_same_however_it_is_saved(saved_as, save):
    assert read_iob2(save(SAVED_AS[saved_as](TEXT))) == SENTENCES


def test_what_is_written_reads_back(save):
    assert read_iob2(save("".join(map(format_sentence, SENTENCES)))) == SENTENCES


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# only a comment\n", "there are no sentences"),
        ("EU NNP B-NP B-ORG\n", "line 1: expected a number, a word and a tag, separated by tabs"),
        ("EU\tB-ORG\n", "line 1: expected a number, a word and a tag"),
        ("EU\tNNP\tB-NP\tB-ORG\n", "line 1: expected word 1 or a blank line, found 'EU'"),
        ("1\ta\tO\n1\tb\tO\n", "line 2: expected word 2 or a blank line"),
        ("1\t\tO\n", "line 1: the word is empty"),
        ("1\tcats\tcat\tNOUN\t_\t_\t0\troot\t_\t_\n", "line 1: the third column must be O, .* not 'cat'"),
        ("1\ta\tS-PER\n", "the third column must be .* not 'S-PER'"),
        ("1\ta\tB-\n", "the third column must be .* not 'B-'"),
        ("1\ta\tB-PER\n\n1\tb\tI-PER\n", "line 3: I-PER cannot start a sentence"),
        ("1\ta\tO\n2\tb\tI-PER\n", "line 2: I-PER cannot follow O: in IOB2, every entity starts with a B tag"),
        ("1\ta\tB-LOC\n2\tb\tI-PER\n", "line 2: I-PER cannot follow B-LOC"),
    ],
)
def test_a_wrong_file_gets_its_cause(text, message, save):
    with pytest.raises(InputError, match=message):
        read_iob2(save(text))


def test_entities_end_at_the_next_start_and_at_the_last_word():
    tags = ["B-A", "I-A", "B-A", "O", "B-B", "B-A", "I-A", "I-A"]
    assert entities_of(tags) == [(0, 1, "A"), (2, 2, "A"), (4, 4, "B"), (5, 7, "A")]


@pytest.mark.parametrize(
    ("gold", "predicted", "expected"),
    [
        (["B-A I-A O B-B"], ["B-A I-A O B-B"], (100, 100, 100)),
        (["B-A I-A O B-B"], ["B-A O O B-B"], (50, 50, 50)),  # One end is wrong.
        (["B-A I-A O B-B"], ["B-B I-B O B-B"], (50, 50, 50)),  # One type is wrong.
        (["B-A I-A O B-B"], ["B-A B-A O B-B"], (100 / 3, 50, 40)),  # One entity is split.
        (["B-A O", "O B-A"], ["O B-A", "B-A O"], (0, 0, 0)),  # The places are right, in the wrong sentences.
        (["B-A", "B-A B-B B-B"], ["B-A", "O O O"], (100, 25, 40)),  # Entities count, not sentences or types.
        (["B-A"], ["O"], (0, 0, 0)),
        (["O"], ["O"], (0, 0, 0)),
    ],
)
def test_scores(gold, predicted, expected):
    assert entity_scores(tagged(*gold), tagged(*predicted)) == pytest.approx(expected)


def test_the_longest_entity_is_what_the_known_tags_force():
    assert longest_entity(tagged("B-A B-A O O O")) == 1
    assert longest_entity(tagged("B-A I-A", "_ I-A I-A _ I-A")) == 3


def test_hiding_only_forgets():
    sentences = generate_sentences(200)
    before, after = ([tag for s in each for tag in s.tags] for each in (sentences, hide_tags(sentences, 0.25)))
    assert all(new in (old, "_") for old, new in zip(before, after, strict=True))
    assert after.count("_") / len(after) == pytest.approx(0.25, abs=0.05)
    assert hide_tags(sentences, 0) == sentences
