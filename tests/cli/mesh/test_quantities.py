import pytest
import typer

from npuscope_cli.serving.options import duration, duration_with_unit, size, size_with_unit


def test_durations_and_sizes_are_read_as_people_type_them():
    assert [duration(text) for text in ("90", "1.5m", " 2 H ", "7d", "100ms")] == [90, 90, 7_200, 604_800, 0.1]
    assert [size(text) for text in ("512", "20MB/s", "1.5 kb", "2Gi", "1TiB")] == [512, 2e7, 1_500, 2**31, 2**40]


@pytest.mark.parametrize("text", ["", "0", "-1", "1,5m", "nan", "5 Mbit", "1e9"])
@pytest.mark.parametrize("read", [duration, size])
def test_anything_else_is_refused(read, text):
    with pytest.raises(typer.BadParameter):
        read(text)


@pytest.mark.parametrize(
    ("option", "text"),
    [
        ("retain-for", "30"),
        ("retain-for", "6M"),
        ("retain-for", "6ms"),
        ("abandon-after", "24"),
        ("retain-size", "500"),
    ],
)
def test_an_option_that_deletes_needs_a_unit_with_one_meaning(npuscope, option, text):
    # Were the value accepted, the address would end the command with status 1.
    assert "unit" in npuscope("serve", "parser", f"--{option}", text, "--listen", "nowhere:x", status=2).stderr


def test_with_such_a_unit_it_is_read_as_any_other():
    assert [duration_with_unit(text) for text in ("30s", "6 min", "12H", "30d")] == [30, 360, 43_200, 2_592_000]
    assert [size_with_unit(text) for text in ("500B", "500G", "2 TiB")] == [500, 5e11, 2**41]
