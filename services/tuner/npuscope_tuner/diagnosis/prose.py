"""The diagnosis's sentences, which prose.yaml has in each language."""

from pathlib import Path

from npuscope.translation import Catalog, Phrase, language_code

Sentence = Phrase
sentence = Catalog(Path(__file__).with_suffix(".yaml"), capitalizes=True)


def suggestions(kind_name: str, language: int) -> list[str]:
    return list(sentence.entries["suggestions"][kind_name][language_code(language)])
