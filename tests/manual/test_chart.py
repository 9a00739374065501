"""The READMEs' headline figures, their charts and docs/benchmarks.md agree."""

import re

import pytest

from bench import chart


@pytest.mark.parametrize("readme", chart.READMES, ids=lambda path: path.name)
def test_the_chart_is_drawn_from_the_table(readme):
    table = chart.read(readme)
    assert table.chart.read_text(encoding="utf-8") == chart.draw(table), "run `python -m bench.chart`"


@pytest.mark.parametrize("readme", chart.READMES, ids=lambda path: path.name)
def test_each_row_is_a_line_of_the_benchmarks_to_the_nearest_hundred(readme):
    lines = (chart.ROOT / "docs/benchmarks.md").read_text(encoding="utf-8").splitlines()
    measured = [
        {(int(figure.replace(",", "")) + 50) // 100 * 100 for figure in re.findall(r"\d+,\d{3}", line)}
        for line in lines
    ]
    rows = chart.read(readme).rows
    assert rows
    assert [row for row in rows if not any({row.ours, row.kannel} <= figures for figures in measured)] == []
