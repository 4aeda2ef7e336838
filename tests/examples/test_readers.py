"""The examples' readers take files as people save them, and name the file and line of a real error."""

import pytest
from common.arff_data import read_arff
from common.files import InputError
from common.lexicon import Entry, read_lexicon
from common.treebank import format_sentence, read_treebank
from support.example_files import ARFF_HEADER, SAVED_AS, as_windows_saves_it

TREEBANK = """\
# text = Hà Nội đẹp
1\tHà  Nội\t_\tNOUN\tNp\t_\t2\tnsubj\t_\t_
2\tđẹp\t_\tADJ\t_\t_\t0\troot\t_\tGloss=fair\u2028fine

1-2\tdel\t_\t_\t_\t_\t_\t_\t_\t_
1\t#\t_\tADP\t_\t_\t2\tcase\t_\t_
2\t"\t_\tDET\t_\t_\t0\troot\t_\t_

"""
WORDS = [[("Hà  Nội", "NOUN", "Np", 2), ("đẹp", "ADJ", "_", 0)], [("#", "ADP", "_", 2), ('"', "DET", "_", 0)]]

HEADER = """\
% café
@relation toy
@attribute '50% {off}' numeric
@ATTRIBUTE b REAL % a comment
@attribute x {0,1}
@attribute y { '0', '1' }
@data
"""
ARFF = HEADER + "{0 2.5, 3 1}\n0, -1e3, '1', 0 % a comment\n{}\n"


@pytest.mark.parametrize("way", SAVED_AS)
def test_treebanks(save, way):
    sentences = read_treebank(save(SAVED_AS[way](TREEBANK)))
    assert [[word[:4] for word in sentence.words] for sentence in sentences] == WORDS
    written = "".join(map(format_sentence, sentences))
    assert written == TREEBANK


@pytest.mark.parametrize("way", SAVED_AS)
def test_arff(save, way):
    data = read_arff(save(SAVED_AS[way](ARFF)), labels=2)
    assert data.features.tolist() == [[2.5, 0], [0, -1000], [0, 0]]
    assert data.labels.tolist() == [[0, 1], [1, 0], [0, 0]]


@pytest.mark.parametrize("way", SAVED_AS)
@pytest.mark.parametrize(("option", "labels"), [("-C 2", None), ("-C 2 -split-number 1", 2), ("-C -1", None)])
def test_arff_whose_relation_places_the_labels(save, way, option, labels):
    attributes = "".join(f"@attribute\t{name}\tinteger\n" for name in "abcd")
    text = f"@relation 'toy: {option}'\n{attributes}@data\n1,0,2.5,1\n{{1 1}}\n"
    data = read_arff(save(SAVED_AS[way](text)), labels)
    assert data.labels.tolist() == ([[1], [0]] if option == "-C -1" else [[1, 0], [0, 1]])
    assert data.features.tolist() == ([[1, 0, 2.5], [0, 1, 0]] if option == "-C -1" else [[2.5, 1], [0, 0]])


def test_a_sparse_row_gives_a_nominal_attribute_its_first_value(save):
    assert read_arff(save(ARFF.replace("{0,1}", "{1,0}")), labels=2).labels[:, 0].tolist() == [1, 1, 1]


@pytest.mark.parametrize(
    ("relation", "labels", "message"),
    [("toy", None, "--labels must say"), ("'toy: -C 1'", 2, "-C 1, but --labels is 2"), ("toy", 4, "too few")],
)
def test_the_number_of_labels_is_never_guessed(save, relation, labels, message):
    with pytest.raises(InputError, match=message):
        read_arff(save(ARFF.replace("toy", relation)), labels)


@pytest.mark.parametrize("way", SAVED_AS)
def test_a_lexicon_with_quoted_fields(save, way):
    entries = read_lexicon(save(SAVED_AS[way]('"à la"\t"a l a"\n"""a"\t""" a"\no"k\to " k\n')))
    assert entries == [Entry("à la", ("a", "l", "a")), Entry('"a', ('"', "a")), Entry('o"k', ("o", '"', "k"))]


def test_a_quote_that_is_not_closed_is_refused(save):
    with pytest.raises(InputError, match=r"line 2: .*quoted whole"):
        read_lexicon(save('a\ta\n"b\tb\nc"\tc\n'))


@pytest.mark.parametrize("way", SAVED_AS)
@pytest.mark.parametrize("gap", ["", "\n"])
@pytest.mark.parametrize(
    ("columns", "row"),
    [
        ("ID FORM LEMMA UPOS XPOS FEATS HEAD DEPREL DEPS MISC PARSEME:MWE", "{0} {1} _ X _ _ {2} {3} _ _ 1:VID"),
        ("ID HEAD UPOS FORM", "{0} {2} X {1}"),
    ],
)
def test_conllu_plus(save, way, gap, columns, row):
    def rows(*words):
        return "".join(row.format(*word).replace(" ", "\t") + "\n" for word in words) + "\n"

    header, second = f"# global.columns = {columns}\n", rows((1, "c", 0, "root"))
    text = header + gap + rows((1, "a", 2, "det"), (2, "b", 0, "root")) + second
    sentences = read_treebank(save(SAVED_AS[way](text)))
    expected = [[("a", "X", "_", 2), ("b", "X", "_", 0)], [("c", "X", "_", 0)]]
    assert [[word[:4] for word in sentence.words] for sentence in sentences] == expected
    written = format_sentence(sentences[0].annotated([0, 1], ["root", "dep"])) + format_sentence(sentences[1])
    assert written == header + rows((1, "a", 0, "root"), (2, "b", 1, "dep")) + second


def test_conllu_plus_needs_heads(save):
    with pytest.raises(InputError, match=r"line 1: global\.columns lacks HEAD"):
        read_treebank(save("# global.columns = ID FORM\n1\ta\n"))


@pytest.mark.parametrize("way", ["clean", "CR", "all that Windows does"])
@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("\t#\t_", "\t#", "line 6: expected 10 columns .* found 9"),
        ("\t2\tcase", "\t\tcase", "line 6: the head is empty"),
        ("\t2\tcase", "\t2.0\tcase", "line 6: .*'2.0'"),
        ("1\t#", "1.\t#", r"line 6: .*'1\.'"),
        ("fine\n\n", "fine\n", "line 5: expected word 3 or a blank line"),
        ("\n2\tđẹp", "\n\n2\tđẹp", "line 2: head 2 is past .* ends on line 2"),
        ("1-2", "\ufeff# a second file\n1-2", r"line 5: .*'\\ufeff# a second file'"),
    ],
)
def test_treebank_errors(save, way, old, new, message):
    with pytest.raises(InputError, match=f"input, {message}"):
        read_treebank(save(SAVED_AS[way](TREEBANK.replace(old, new))))


@pytest.mark.parametrize("way", ["clean", "CR", "all that Windows does"])
@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + "1,,2,0,1", "line 8: Bad @DATA instance"),
        (HEADER + "1,,0,1", "line 8: attribute 1 has no value"),
        (HEADER + "1,?,0,1", "line 8: attribute 1 has no value"),
        (HEADER + "1,one,0,1", "line 8: Invalid numerical value"),
        (HEADER + "1,1,'5%',1", "line 8: Data value 5% not found"),
        (HEADER + "{0 1, 0 2}", "line 8: attribute 0 appears twice"),
        (HEADER + "{0 1e39}", "line 8: attribute 0 must be finite in float32"),
        (ARFF.replace("@attribute x", "@atribute x"), "line 5: expected @relation, @attribute or @data"),
    ],
)
def test_arff_errors(save, way, text, message):
    with pytest.raises(InputError, match=f"input, {message}"):
        read_arff(save(SAVED_AS[way](text)), labels=2)


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(("encoding", "line"), [("cp1252", 2), ("utf-16", 1)])
def test_other_encodings_are_refused(save, newline, encoding, line):
    with pytest.raises(InputError, match=f"input, line {line}: .*save the file as UTF-8"):
        read_arff(save(f"\n{ARFF}".replace("\n", newline), encoding=encoding), labels=2)


def test_arff_rows_may_be_sparse_or_dense(save):
    data = read_arff(save(as_windows_saves_it(ARFF_HEADER + "{0 2.5, 3 1}\n\n{}\n0,-1,1,0\n")), labels=2)
    assert data.features.tolist() == [[2.5, 0], [0, 0], [0, -1]]
    assert data.labels.tolist() == [[0, 1], [0, 0], [1, 0]]


@pytest.mark.parametrize("row", ["{4 1}", "{0}", "{0 1", "{0 ?}", "{0 nan}", "{3 2}", "1,0,1"])
def test_arff_errors_name_the_line(save, row):
    with pytest.raises(InputError, match="input, line 8"):
        read_arff(save(ARFF_HEADER + row), labels=2)


def test_lexicon_as_people_save_it(tmp_path):
    (path := tmp_path / "input").write_bytes("\ufeffe\u0301te\u0301\te t e\t\r\n\r\nà la\ta  l a".encode())
    assert read_lexicon(path) == [Entry("été", ("e", "t", "e")), Entry("à la", ("a", "l", "a"))]


@pytest.mark.parametrize("line", [b"word w o r d", b"word\t", b"\tw o", b"a\tb\tc", b"\xe9\te"])
def test_lexicon_errors_name_the_line(tmp_path, line):
    (path := tmp_path / "input").write_bytes(b"a\ta\n" + line)
    with pytest.raises(InputError, match="input, line 2"):
        read_lexicon(path)


def test_an_empty_lexicon_is_refused(tmp_path):
    (path := tmp_path / "input").write_text("\n")
    with pytest.raises(InputError, match="no words"):
        read_lexicon(path)
