"""A plan as text, DOT, SVG and HTML."""

import shutil
import subprocess
from itertools import combinations, pairwise
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

import seamline as sl
from seamline.report.layout import layered
from seamline.report.remedies import remedy
from seamline.report.repeats import fold

HOSTILE = ['"];x->y;//\\', "</text><script>x()</script>", "&amp; \\N \\l", "a\nb\x1b[2J\x00\ud800"]
AS_SHOWN = [*HOSTILE[:3], r"a\nb\x1b[2J\x00\ud800"]


def named(name):
    def seam(*arrays):
        pass

    seam.__name__ = seam.__qualname__ = name
    return seam


def planned(dev, function, fuse=False):
    return sl.graph(function, fuse=fuse).plan(dev.zeros(1, "f4"), dev.zeros(1, "f4"))


def texts(svg):
    return [each.text for each in ElementTree.fromstring(svg).findall(".//{*}text")]


def unfolded(parts):
    return [
        item
        for part in parts
        for item in (unfolded(part.parts) * part.times if part.parts else part.items)
    ]


@given(st.lists(st.tuples(st.text("abc", max_size=4), st.integers(1, 4))), st.integers(1, 3))
def test_folding_loses_nothing(runs, times):
    items = list("".join(text * count for text, count in runs) * times)
    parts = fold(items, str)
    assert unfolded(parts) == items == [item for part in parts for item in part.items]


def test_ten_thousand_commands_fit_on_a_screen(dev, add):
    def step(x, y):
        for _ in range(50):
            for _ in range(198):
                add(x, 1)
            y.copy_from(x)
            sl.host(named("look"), x, y)

    plan = planned(dev, step)
    text = plan.explain()
    assert "10,000 commands, 100 segments" in text and "50 x" in text and "198 x add" in text
    assert len(text.splitlines()) < 20 and max(map(len, text.splitlines())) <= 100
    assert plan.to_dot().count("subgraph cluster") == 4 and plan.to_dot().count("->") == 2
    assert {"50 times", "198 times", "look"} < set(texts(plan._repr_svg_()))


def test_a_plan_without_repeats_is_cut_short_but_names_its_last_seam(dev):
    def step(x, y):
        for number in range(100):
            sl.host(named(f"seam{number}"), x)
        sl.external(named("last"), x)

    plan = planned(dev, step)
    text = plan.explain()
    assert "89 segments more" in text and "88 x seam12" in text and len(text.splitlines()) < 70
    assert "last " in text and "to lose it: pass capture=True" in text
    assert "and 61 commands more" in texts(plan._repr_svg_())


def test_long_lines_wrap(opencl):
    @sl.graph
    def step(buffers):
        sl.host(named("long" * 50), *buffers)

    lines = step.plan([opencl.zeros(1, "f4") for _ in range(40)]).explain().splitlines()
    assert max(map(len, lines)) <= 100 and "".join(lines).count("buffers") == 40


def test_each_reason_has_a_remedy_of_its_own():
    assert len({remedy(each, sl.CommandKind.HOST) for each in sl.SeamReason}) == len(sl.SeamReason)


def test_bodies_are_drawn(dev, add):
    flag = dev.zeros(1, "i4")
    plan = planned(dev, lambda x, y: sl.cond(flag, lambda: add(x, 1), lambda: y.fill(0)))
    assert {"cond", "body 0", "add", "body 1", "fill"} < set(texts(plan._repr_svg_()))
    assert "c0 -> c0_0_0;" in plan.to_dot() and "c0 -> c0_1_0;" in plan.to_dot()


def test_a_read_that_starts_ahead_of_a_seam_keeps_its_edge(dev, add):
    def step(x, y):
        add(x, 1)
        sl.host(named("look"), sl.readonly(x))
        return x.read()

    plan = planned(dev, step)
    assert plan.commands[2].requisites == [1] and "c0 -> c2;" in plan.to_dot()


def test_an_empty_plan_has_every_view():
    plan = sl.graph(lambda: None).plan()
    assert texts(plan._repr_svg_()) == ["<lambda>: 0 commands, 0 segments, 0 launches"]
    assert "0 commands" in plan.to_dot() and "&lt;lambda&gt;" in plan._repr_html_()


@pytest.fixture
def hostile(opencl):
    def step(x, y):
        for name in HOSTILE:
            sl.host(named(name), x)

    step.__name__ = "".join(HOSTILE)
    return planned(opencl, step)


def test_labels_stay_text(hostile):
    assert set(AS_SHOWN) < set(texts(hostile._repr_svg_()))
    assert all(map(str.isprintable, hostile.explain().split("\n")))
    figure = ElementTree.fromstring(hostile._repr_html_())
    assert figure.find("pre").text == hostile.explain() and not figure.findall(".//{*}script")


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
def test_labels_stay_text_in_graphviz(hostile):
    drawn = subprocess.run(["dot", "-Tsvg"], input=hostile.to_dot(), capture_output=True, text=True)
    assert set(AS_SHOWN) < set(texts(drawn.stdout)), drawn.stderr


@given(
    st.lists(st.tuples(st.integers(1, 90), st.integers(1, 90)), min_size=12, max_size=12),
    st.sets(st.sampled_from(list(combinations(range(12), 2)))),
)
def test_cells_keep_apart_and_edges_point_down(sizes, edges):
    layout = layered(sizes, edges)
    for a, b in combinations(layout.cells, 2):
        beside = a.x + a.width < b.x or b.x + b.width < a.x
        assert beside or a.y + a.height < b.y or b.y + b.height < a.y
    assert len(layout.routes) == len(edges)
    assert all(a[1] <= b[1] for route in layout.routes for a, b in pairwise(route))
