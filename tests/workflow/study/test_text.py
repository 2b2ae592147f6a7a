import pytest

from floodbook.messages import FloodbookError
from floodbook.workflow.study.loading import MAX_BYTES, read_overrides, read_settings


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "study.yml").write_bytes(text.encode(encoding))
        return read_settings(tmp_path / "study.yml")

    return read


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", ["Vallée de l’Ouse", "Ås", "Großräschen"])
def test_reads_what_windows_editors_save(read, encoding, name):
    assert read(f"name: {name}\r\ndem: dem.tif\r\n", encoding) == {"name": name, "dem": "dem.tif"}


def test_utf8_signs_and_names_that_look_like_numbers(read):
    assert read("credit: depth ≥ −1") == {"credit": "depth ≥ −1"}
    assert read("name: 2024.10\nscores: {1.10: 1.50, 1.1: 2}") == {"name": "2024.10", "scores": {"1.10": 1.5, "1.1": 2}}


@pytest.mark.parametrize("word", ["no", "NO", "on", "Y", "2015-12-26", "007", "1:30", "0x1F", "2,5", "=", "12e3456"])
def test_words_dates_and_codes_stay_text(read, word):
    assert read(f"field: {word}\n{word}: 1") == {"field": word, word: 1}


@pytest.mark.parametrize(
    ("text", "value"),
    [("1e-3", 0.001), ("-3.4e+38", -3.4e38), (".5", 0.5), ("60_000", 60000), ("0", 0), ("FALSE", False), ("", None)],
)
def test_numbers_and_switches(read, text, value):
    found = read(f"key: {text}")["key"]
    assert (found, type(found)) == (value, type(value))


def test_typography_of_word_processors_and_tabs_between_words(read):
    text = "dem:\t“my dem.tif”\t# a note\n\t\ngrid:\n\xa0\xa0crs: ‘EPSG:3035’\nname: the “big” one\nwhere: '“A”'"
    expected = {"dem": "my dem.tif", "grid": {"crs": "EPSG:3035"}, "name": "the “big” one", "where": "“A”"}
    assert read(text) == expected


def test_aliases_and_merges_work(read):
    settings = read("a: &shared {C: 1, gamma: 2}\nb: &more {<<: *shared, C: 3}\nc: {<<: *more}")
    assert settings["b"] == settings["c"] == {"C": 3, "gamma": 2}


def _bomb(form):
    return "a0: &a0 {x: 1}\n" + "".join(f"a{n + 1}: &a{n + 1} {form % ', '.join([f'*a{n}'] * 9)}\n" for n in range(12))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("grid:\n\tcrs: 3035", "line 2.*not tabs"),
        ('dem: "data\\dem.tif"', "single quotes"),
        ("seed: 1\ndem: a\nseed: 2", "'seed' is set twice, again on line 3"),
        ("# nothing", "holds no settings"),
        ("- a list", "holds no settings"),
        ("a: !!python/name:len", "line 1"),
        (_bomb("[%s]"), "aliases"),
        (_bomb("{<<: [%s]}"), "aliases"),
        ("a: &a [*a]", "aliases"),
        ("a: &a {b: [*a, *a]}", "aliases"),
        ("a:\n" + "- " * 2000, "too deep"),
        ("a: " + "9" * 5000, "too long"),
        ("#" * (MAX_BYTES + 1), "not a study file"),
    ],
    ids=lambda text: text[:20],
)
def test_refusals_name_the_file_and_the_cause(read, text, message):
    with pytest.raises(FloodbookError, match=f"study.yml.*{message}"):
        read(text)


@pytest.mark.parametrize(
    "overrides",
    [
        ["seed=1", "factors=[slope, twi]", "name=my valley"],
        "seed=1 factors=[slope, twi] name=my valley",
        "seed = 1; factors = [slope, twi]; name = my valley",
        "{seed: 1, factors: [slope, twi], name: my valley}",
        "['seed=1', 'factors=[slope, twi]', 'name=my valley']",
        {"seed": 1, "factors": ["slope", "twi"], "name": "my valley"},
    ],
)
def test_every_form_of_overrides(overrides):
    assert read_overrides(overrides) == [("seed", 1), ("factors", ["slope", "twi"]), ("name", "my valley")]


def test_empty_and_broken_overrides():
    assert read_overrides(None) == read_overrides("") == read_overrides([]) == []
    with pytest.raises(FloodbookError, match="key=value"):
        read_overrides("seed 1")
