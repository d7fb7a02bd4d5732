"""Mistakes are refused before anything is sent, and leave the group as it was."""

import numpy as np
import pytest
from collectives.world import expect, reduced

import seamline as sl


def check_bad_arguments(w):
    group, zeros, size = w.group, w.dev.zeros, w.size
    rows, x = w.spread(4 * size)
    mistakes = [
        ("median", lambda: group.all_reduce(x, "median")),
        ("ndarray", lambda: group.all_reduce(np.zeros(4, "f4"))),
        ("bool", lambda: group.all_reduce(zeros(4, "?"))),
        ("complex64", lambda: group.all_reduce(zeros(4, "c8"), "max")),
        ("float64", lambda: group.all_reduce(x, out=zeros(x.size, "f8"))),
        ("later", lambda: group.all_reduce(x, wait="later")),
        ("all_reduce", lambda: group.all_reduce(x, out=zeros(3, "f4"))),
        ("all_gather", lambda: group.all_gather(x, zeros(x.size * size + 1, "f4"))),
        ("reduce_scatter", lambda: group.reduce_scatter(x, zeros(5, "f4"))),
        ("all_to_all", lambda: group.all_to_all(x, zeros(x.size + size, "f4"))),
        ("broadcast", lambda: group.broadcast(x, size)),
        ("send", lambda: group.send(x, -1)),
        ("recv", lambda: group.recv(x, 0.5)),
        ("batch", lambda: group.send(x, w.rank)),
        ("timeout", lambda: sl.Group(w.dev, timeout=-1)),
    ]
    if size > 1:
        mistakes.append(("all_to_all", lambda: group.all_to_all(x[1:], zeros(x.size - 1, "f4"))))
    for named, mistake in mistakes:
        with pytest.raises(sl.ArgumentError, match=named) as caught:
            mistake()
        assert "arguments.py" in str(caught.value)
    group.all_reduce(x)
    expect(x, reduced(rows))


def check_an_abandoned_batch_sends_nothing(w):
    (rows, x), received = w.spread(4), w.dev.zeros(4, "f4")
    with pytest.raises(ZeroDivisionError), w.group.batch():
        w.group.send(w.dev.full(4, 99, "f4"), w.right)
        raise ZeroDivisionError
    with w.group.batch():
        w.group.send(x, w.right)
        w.group.recv(received, w.left)
    expect(received, rows[w.left])


def check_a_closed_group_refuses_work(w):
    group = sl.Group(w.dev)
    group.close()
    group.close()
    with pytest.raises(sl.CollectiveError, match="closed"):
        group.all_reduce(w.dev.zeros(4, "f4"))
