import datetime

import numpy as np
import openpyxl
import pytest

from floodbook.io.judgements import read_judgements
from floodbook.messages import FloodbookError

NAMES = ["slope", "distance_to_river", "land_cover", "rainfall"]
MATRIX = np.array([[1, 1 / 3, 2, 1], [3, 1, 9, 6], [1 / 2, 1 / 9, 1, 1 / 2], [1, 1 / 6, 2, 1]])
HEAD = ",Slope,Distance to river,Land use,Rainfall\n"
ROWS = ["Slope,1,1/3,2,1", "Distance to river,3,1,9,6", "Land use,1/2,1/9,1,1/2", "Rainfall,1,1/6,2,1"]
FULL = HEAD + "\n".join(ROWS) + "\n"
UPPER = HEAD + "Slope,1,1/3,2,1\nDistance to river,,1,9,6\nLand use,,,1,1/2\nRainfall,,,,1\n"
LOWER = HEAD + "Slope,1\nDistance to river,3,1\nLand use,0.5,0.11,1\nRainfall,1,0.17,2,1\n"
WEIGHED = (
    HEAD[:-1] + ",Bobot\n" + "".join(f"{row},{w}\n" for row, w in zip(ROWS, (0.16, 0.63, 0.08, 0.13), strict=True))
)
NORMALISED = HEAD + "".join(
    f"{row.split(',')[0]},{','.join(f'{share:.3f}' for share in shares)}\n"
    for row, shares in zip(ROWS, MATRIX / MATRIX.sum(axis=0), strict=True)
)

FORMS = {
    "full": FULL,
    "upper": UPPER,
    "lower, rounded and ragged": LOWER,
    "title and notes": f"Table 3. Pairwise comparisons, after Saaty\n\nCriteria{FULL}CR,0.02\nSource: the authors\n",
    "decimal commas": LOWER.replace(",", ";").replace(".", ","),
    "decimal commas in quotes": FULL.replace("1/3", '"0,333"').replace("1/2", '"0,5"'),
    "one decimal": FULL.replace("1/3", "0.3").replace("1/9", "0.1"),
    "zeros in the empty half": UPPER.replace(",,,,", ",0,0,0,").replace(",,,", ",-,-,"),
    "no diagonal": HEAD + "Slope,,1/3,2,1\nDistance to river,,,9,6\nLand use,,,,1/2\nRainfall,,,,\n",
    "dates and signs": UPPER.replace("1/3", "03-Jan").replace("1/2", "½"),
    "dates in figures": LOWER.replace("0.11", "01.09.2026").replace("0.17", "1/6/2026").replace("0.5", "=1/2"),
    "sums and weights": WEIGHED + "Sum,5.5,1.61,14,8.5,1\n",
    "sums and weights in another language": WEIGHED + "Jumlah,5.5,1.61,14,8.5,1\n",
    "sums under one half": UPPER + "Jumlah,5.5,1.61,14,8.5\n",
    "a row of weights": FULL + "Bobot,0.16,0.63,0.08,0.13\n",
    "a normalised table below": f"{FULL}Total,5.5,1.61,14,8.5\n\nNormalised matrix\n{NORMALISED}",
    "abbreviations": FULL.replace(HEAD, "Factor,SL,DR,LU,RF\n"),
    "abbreviated rows": HEAD + "".join(f"C{n},{row.partition(',')[2]}\n" for n, row in enumerate(ROWS, 1)),
    "numbers": "Factor,1,2,3,4\n" + "".join(f"({n}) {row}\n" for n, row in enumerate(ROWS, 1)),
    "a column of numbers": "No,Factor,1,2,3,4\n" + "".join(f"{n},{row}\n" for n, row in enumerate(ROWS, 1)),
    "numbers after the names": "Factor,No,1,2,3,4\n"
    + "".join(row.replace(",", f",{n},", 1) + "\n" for n, row in enumerate(ROWS, 1)),
    "columns in another order": "".join(
        ",".join(np.array(line.split(","))[[0, 4, 2, 1, 3]]) + "\n" for line in FULL.splitlines()
    ),
}


def read(tmp_path, text):
    (tmp_path / "ahp.csv").write_text(text, encoding="utf-8")
    return read_judgements(tmp_path / "ahp.csv")


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_matrix(tmp_path, form):
    matrix = read(tmp_path, FORMS[form])
    assert list(matrix.index) == list(matrix.columns) == NAMES
    np.testing.assert_allclose(matrix, MATRIX)


def test_a_last_factor_that_looks_like_the_others_sum_is_kept(tmp_path):
    matrix = read(tmp_path, ",1,2,3,4\nA,1,1,1,1/3\nB,1,1,1,1/3\nC,1,1,1,1/3\nD,3,3,3,1\n")
    assert matrix.loc["D"].tolist() == [3, 3, 3, 1]


def test_a_workbook_with_dates_and_formulas(tmp_path):
    book = openpyxl.Workbook()
    rows = [line.split(",") for line in UPPER.splitlines()]
    rows[1][2], rows[3][4], rows[2][1], rows[2][3] = datetime.date(2026, 3, 1), "=1/2", "=1/C3", 9
    for row in [["Judgements"], *rows]:
        book.active.append([cell or None for cell in row])
    book.save(tmp_path / "ahp.xlsx")
    np.testing.assert_allclose(read_judgements(tmp_path / "ahp.xlsx"), MATRIX)


def test_names_are_matched_to_the_users_own(tmp_path):
    read(tmp_path, FULL)
    names = read_judgements(tmp_path / "ahp.csv", ["lulc", "rain", "slope"]).index
    assert list(names) == ["slope", "Distance to river", "lulc", "rain"]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (FULL.replace("river,3", "river,1/3"), "Distance to river against Slope is '1/3'. One must be"),
        (UPPER.replace("9", "12"), "Distance to river against Land use is '12'"),
        (UPPER.replace("1/3", "03-Feb"), "is '03-Feb'"),
        (UPPER.replace("9", ""), "no judgement of Distance to river against Land use"),
        (FULL.replace("2,1\n", "2,2\n"), "'Rainfall' does not fit"),
        (UPPER.replace(",,,1,", ",,,2,"), "'Land use' does not fit"),
        (UPPER.replace("Slope,1,", "Slope,#REF!,"), "holds no matrix"),
        (UPPER.replace(HEAD, ",SL,DR,LU,RF\n").replace(",,,1,", ",,,,"), "'Land use' does not fit"),
        (FULL.replace("Slope,1,", "Slope,2,"), "holds no matrix"),
        (FULL.replace(ROWS[3], ""), "'Rainfall' does not fit"),
        (FULL + "Soil,2,1/3,3,2\n", "'Soil' does not fit"),
        (f"Expert 1\n{FULL}\nExpert 2\n{UPPER.replace('9', '7')}", "more than one matrix"),
        (FULL.replace("Rainfall", "LULC"), "land_cover|does not fit|no matrix"),
        (NORMALISED, "holds no matrix"),
        ("", "ahp.csv"),
    ],
)
def test_what_is_ambiguous_is_refused(tmp_path, text, words):
    with pytest.raises(FloodbookError, match=words):
        read(tmp_path, text)
