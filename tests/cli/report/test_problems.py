from tests.support.languages import damage, english_lines
from tests.support.mesh import job, small_job  # noqa: F401


def test_problems_have_a_kind_and_a_severity_and_are_said_in_chinese(job, npuscope):  # noqa: F811
    kinds = damage(job)

    problems = npuscope.json("analyze", job)["problems"]
    chinese = npuscope("analyze", job, "--lang", "zh", "--full").stdout

    assert kinds.items() <= {(problem["path"], problem["kind"]) for problem in problems}
    severities = {problem["kind"]: problem["severity"] for problem in problems}
    assert severities["PROBLEM_KIND_UNREADABLE_CAPTURE"] == "PROBLEM_SEVERITY_ERROR"
    assert severities["PROBLEM_KIND_MISSING_FILE"] == "PROBLEM_SEVERITY_WARNING"
    assert all(problem["message"].isascii() and "phrase" not in problem for problem in problems)
    assert all(path in chinese for path in kinds)
    assert english_lines(chinese) == []


def test_a_note_is_said_in_chinese_and_counts_as_no_damage(data, npuscope):
    problems = npuscope.json("analyze", data / "raw-synthetic-hccl", "--lang", "zh")["problems"]

    notes = [problem for problem in problems if problem["severity"] == "PROBLEM_SEVERITY_NOTE"]
    assert {note["kind"] for note in notes} == {"PROBLEM_KIND_UNVERIFIED_FORMAT"}
    assert all(note["message"].startswith("note: 结果依赖原始") for note in notes)
