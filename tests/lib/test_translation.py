import pickle
from pathlib import Path
from string import Formatter

import pytest

from npuscope.translation import CHINESE, ENGLISH, Catalog, read_catalog, say_all
from npuscope.v1.run_pb2 import LANGUAGE_EN, LANGUAGE_UNSPECIFIED, LANGUAGE_ZH

PROJECT = Path(__file__).parents[2]
CATALOGS = sorted(
    path
    for folder in ("lib", "services", "cli")
    for path in (PROJECT / folder).rglob("*")
    if path.suffix in (".toml", ".yaml") and not path.read_text("utf-8").isascii()
)


@pytest.fixture
def catalog(tmp_path):
    path = tmp_path / "phrases.toml"
    path.write_text(
        """
        late.en = "{ranks} started {delay_range_ns} late, as {reason}."
        late.zh = "{ranks} 晚启动了 {delay_range_ns}，因为{reason}。"
        retried.en = "{count:,} links retried"
        retried.zh = "{count:,} 条链路发生重传"
        retried_one.en = "a link retried"
        retried_one.zh = "一条链路发生重传"
        """,
        "utf-8",
    )
    return Catalog(path)


def test_a_phrase_is_said_in_either_language_with_the_phrases_inside_it(catalog):
    phrase = catalog("late", ranks=[1, 0], delay_range_ns=(2e6, 3.5e6), reason=catalog("retried", count=1200))

    assert (
        str(phrase)
        == phrase.say(LANGUAGE_UNSPECIFIED)
        == "ranks 0 and 1 started 2 to 3.5 ms late, as 1,200 links retried."
    )
    assert (
        pickle.loads(pickle.dumps(phrase)).say(LANGUAGE_ZH)
        == "rank 0, 1 晚启动了 2 到 3.5 ms，因为1,200 条链路发生重传。"
    )
    assert (ENGLISH, CHINESE) == (LANGUAGE_EN, LANGUAGE_ZH)


def test_anothers_words_stay_as_they_are(catalog):
    phrase = catalog("late", ranks=[3], delay_range_ns=(2e6, 2e6), reason="{0} is {ranks}")

    assert phrase.say(CHINESE) == "rank 3 晚启动了 2 ms，因为{0} is {ranks}。"


def test_one_has_its_own_form_and_chinese_sentences_have_no_gap(catalog):
    sentences = [catalog("retried", count=1), "", "x"]

    assert (say_all(sentences, ENGLISH), say_all(sentences, CHINESE)) == ("a link retried x", "一条链路发生重传x")


def placeholders(text):
    """In the shape of `text`, which may be a list or a table of templates."""
    if isinstance(text, str):
        return {name for _, name, _, _ in Formatter().parse(text) if name}
    if isinstance(text, list):
        return list(map(placeholders, text))
    return {key: placeholders(value) for key, value in text.items()}


def translated(table, key=""):
    if not isinstance(table, dict):
        return
    if table.keys() & {"en", "zh"}:
        yield key, table
    else:
        for name, inner in table.items():
            yield from translated(inner, f"{key}.{name}")


@pytest.mark.parametrize("path", CATALOGS, ids=lambda path: path.name)
def test_every_key_has_both_languages_with_the_same_placeholders(path):
    entries = dict(translated(read_catalog(path)))

    assert entries
    for key, entry in entries.items():
        assert placeholders(entry.get("en", key)) == placeholders(entry["zh"]), key
