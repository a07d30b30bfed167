import ast
from pathlib import Path
from string import Formatter

import pytest

from npuscope.problems.messages import is_note, new_problem, translate
from npuscope.problems.phrases import phrase
from npuscope.v1.run_pb2 import LANGUAGE_EN, LANGUAGE_ZH, PROBLEM_KIND_MISSING_FILE, Problem, ProblemKind

PROJECT = Path(__file__).parents[3]


def said(problem, language):
    translate([problem], language)
    assert not problem.HasField("phrase")
    return problem.message


def test_a_cost_has_the_kind_of_its_reason():
    problem = new_problem("trace_view.json", phrase("filled_in", reason=phrase("missing_file")))

    assert (problem.kind, is_note(problem)) == (PROBLEM_KIND_MISSING_FILE, False)


def test_a_note_starts_with_its_released_prefix_in_each_language():
    english, chinese = (new_problem(".", phrase("run_name_taken", wanted="a", run="a-2")) for _ in range(2))

    assert is_note(english)
    assert said(english, LANGUAGE_EN) == "note: another run is named a, so this one is a-2"
    assert said(chinese, LANGUAGE_ZH) == "note: 已有名为 a 的 run，因此这个 run 命名为 a-2"


def test_an_errors_own_words_stay_and_a_name_need_not_be_utf8():
    problem = new_problem("r\udcff", phrase("unlisted", reason="Permission denied: {r\udcff}"))

    assert (problem.path, said(problem, LANGUAGE_ZH)) == ("r\\udcff", "无法列出其内容：Permission denied: {r\\udcff}")


@pytest.mark.parametrize(
    "encoded",
    [None, "", "3", "{}", '{"key": "from_a_later_version"}', '{"key": "copy"}', '{"key": "cut_tail", "count": "x"}'],
)
def test_a_message_stays_where_its_phrase_is_absent_or_unusable(encoded):
    assert said(Problem(message="is odd", phrase=encoded), LANGUAGE_ZH) == "is odd"


def test_the_catalog_and_the_api_have_the_same_kinds():
    kinds = {entry.get("kind", "damaged") for entry in phrase.entries.values()} | {"unspecified"}

    assert {f"PROBLEM_KIND_{kind.upper()}" for kind in kinds} == set(ProblemKind.keys())


def keys_in(node):
    """The keys that an argument can be, as far as they are written out."""
    if isinstance(node, ast.IfExp):
        return keys_in(node.body) + keys_in(node.orelse)
    return [node.value] if isinstance(node, ast.Constant) else []


def test_each_phrase_in_the_source_is_in_the_catalog_and_is_given_its_values():
    """Most are written only on rare damage, where a slip would cost the whole file."""
    sources = [path.read_text() for folder in ("lib", "services") for path in (PROJECT / folder).rglob("*.py")]
    trees = [ast.parse(source) for source in sources if "problems." in source]
    calls = [node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Call)]
    uses = []
    for call in calls:
        name = ast.unparse(call.func)
        if name == "phrase":
            uses += [(key, {each.arg for each in call.keywords}) for key in keys_in(call.args[0])]
        elif name.endswith(("problems.count", "problems.lose_kernels", "problems.lose_ops")):
            uses += [(key, {"count"}) for key in keys_in(call.args[1])]

    assert len(uses) > 100
    for key, given in uses:
        assert {name for _, name, _, _ in Formatter().parse(phrase.entries[key]["en"]) if name} == given, key
