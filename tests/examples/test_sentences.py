"""The readers of sentences take files as people save them, and name the file and line of an error."""

import pytest
from common.files import InputError
from common.sentences import Item, read_pairs, read_sentiments
from support.example_files import SAVED_AS

HEADER = "pair_ID\tsentence_A\tsentence_B\trelatedness_score\tentailment_judgment\n"
PAIRS = (
    HEADER
    + '1\tA cafe\u0301 isn\'t open\t"Yes,\t""it"" is"\t3.5\tCONTRADICTION\n2\tDogs run\tDogs move.\t4\tENTAILMENT\n'
)
SENTIMENTS = "1 Crème brûlée !\n0\t1 dull film\n"


@pytest.mark.parametrize("form", SAVED_AS)
def test_sentences_are_read_however_they_were_saved(form, save):
    assert read_pairs(save(SAVED_AS[form](PAIRS))) == [
        Item((["a", "café", "is", "n't", "open"], ["yes", "it", "is"]), 2),
        Item((["dogs", "run"], ["dogs", "move"]), 0),
    ]
    assert read_sentiments(save(SAVED_AS[form](SENTIMENTS))) == [
        Item((["crème", "brûlée", "!"],), 1),
        Item((["1", "dull", "film"],), 0),
    ]


@pytest.mark.parametrize(
    ("read", "text", "message"),
    [
        (read_pairs, HEADER, ": expected a header, and rows"),
        (read_pairs, PAIRS.replace("\t", ";"), ", line 1: expected a tab-separated header"),
        (read_pairs, PAIRS + "3\ta\tb\tNEUTRAL", ", line 4: expected 5 tab-separated columns, found 4"),
        (read_pairs, PAIRS + "3\ta\tb\t1\tMAYBE", ", line 4: the label .* not 'maybe'"),
        (read_pairs, PAIRS + '3\t"a\tb\t1\tNEUTRAL', ", line 4: .*quoted whole"),
        (read_pairs, PAIRS + "3\ta\t\t1\tNEUTRAL", ", line 4: a sentence has no words"),
        (read_sentiments, "\n", ": expected lines"),
        (read_sentiments, SENTIMENTS + "4 superb", ", line 3: the label must be one of 0, 1, not '4'"),
        (read_sentiments, SENTIMENTS + "\n1", ", line 4: a sentence has no words"),
    ],
)
def test_errors_name_the_file_and_the_line(read, text, message, save):
    with pytest.raises(InputError, match=f"input{message}"):
        read(save(text))
