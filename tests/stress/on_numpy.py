"""NumPy in place of Seamline and of the kernels, to say what a random program must compute."""

from types import SimpleNamespace

import numpy as np


class Buffer(np.ndarray):
    def __getitem__(self, index):
        return super().__getitem__(slice(index, index + 1) if type(index) is int else index)

    def write(self, source):
        self[:] = source.copy()

    def read(self, out=None):
        return np.array(self) if out is None else np.copyto(out, self)

    def wait_value(self, value):
        assert self[0] >= value

    copy_from = write
    write_value = np.ndarray.fill


def while_loop(flag, body, max_iterations):
    passes = 0
    while flag.item() and passes != max_iterations:
        body()
        passes += 1


def switch(index, branches):
    if index.item() < len(branches):
        branches[index.item()]()


dev = SimpleNamespace(
    array=lambda host: host.copy().view(Buffer),
    empty=lambda size, dtype: np.zeros(size, dtype).view(Buffer),
    full=lambda size, value, dtype: np.full(size, value, dtype).view(Buffer),
    pinned=np.empty,
)
sl = SimpleNamespace(
    readonly=lambda buffer: buffer,
    overwrites=lambda buffer: buffer,
    local=lambda nbytes: None,
    barrier=lambda: None,
    host=lambda function, *arguments: function(*arguments),
    external=lambda function, *arguments, capture: function(None, *arguments),
    graph=lambda function, **options: function,
    while_loop=while_loop,
    switch=switch,
    cond=lambda flag, *branches: switch(flag == 0, branches),
)


def foreign_copy(queue, target, source):
    target.write(source)


class Kernels:
    """Each kernel takes `i`, the ids of all work-items at once, before its own arguments."""

    def __getattr__(self, name):
        def launch(*arguments, global_size, local_size=None):
            ids = np.indices(np.atleast_1d(global_size), "u4").reshape(np.size(global_size), -1)
            plain = [np.asarray(each) if isinstance(each, Buffer) else each for each in arguments]
            kernel(*ids, *plain, *[local_size] * bool(local_size))

        kernel = object.__getattribute__(self, f"_{name}")
        return launch

    def stir(self, y, at, other, k):
        y[at] = self.stirred(y[at].astype("u4"), other, np.uint32(k))

    def _blend(self, i, y, x, k):
        self.stir(y, i, x[i], k)


class Rival(Kernels):
    """rival.cl"""

    def stirred(self, old, other, k):
        return old * 17 - (other & 0xFFFF) + np.array([13, 19], "u4")[k % 2]

    def _by_helpers(self, i, y, x, k):
        self.stir(y, i ^ 1, x[i ^ 1], k)


class Tempting(Kernels):
    """tempting.cl"""

    def stirred(self, old, other, k):
        return old * 31 + (other ^ other >> 7) + np.array([3, 5, 7, 11], "u4")[k % 4] + k

    _by_helpers = _bytes = Kernels._blend

    def _bump(self, i, y, k):
        y[i] = y[i] * 5 + k + i

    def _blend(self, i, y, x, k):
        self.stir(y, i, x[i], k + i.size)

    def _assign(self, i, y, x, k):
        y[i] = x[i] + k + i

    def _assign_if_odd(self, i, y, x, k):
        y[i] = np.where(x[i] & 1, x[i] + k, y[i])

    def _cast_const_away(self, i, y, x, k):
        y[i] += x[i] * 3 + k

    def _below(self, i, y, x, k, n):
        self._by_helpers(i[:n], y, x, k)

    _leave_early = _below

    def _leave_from_loop(self, i, y, x, k, n):
        for done in range(3):
            self._by_helpers(i[i + done < n], y, x, k)

    def _from_neighbour(self, i, y, x, k):
        self.stir(y, i, x[i + 1], k)

    _moved_pointer = _from_neighbour

    def _to_neighbour(self, i, y, x, k):
        self.stir(y, i + 1, x[i], k)

    def _from_first(self, i, y, x, k):
        self.stir(y, i, x[:1], k)

    def _reassigned_index(self, i, y, x, k):
        self.stir(y, i[::-1], x[i], k)

    def _escaped_index(self, i, y, x, k):
        self._by_helpers(i[::-1], y, x, k)

    def _shadowed_index(self, i, y, x, k):
        self.stir(y, i, 0, k + np.where(y[i] % 8, x[i ^ 1], 0))

    def _narrow_index(self, i, y, x, k):
        self._by_helpers(i[-256:] % 256, y, x, k)

    def _strided_loop(self, i, y, x, k):
        self._by_helpers(np.arange(i.size + 5), y, x, k)

    def _histogram(self, i, y, x, k):
        np.add.at(y, x[i] % 16, x[i] + k)

    def _bytes_inside(self, i, y, x, k):
        y.view("u1")[i] += (x.view("u2")[i] + k).astype("u1")

    def _group_ids(self, i, y, x, k, width):
        self.stir(y, i, x[i], k + i % width * 1000 + i // width * (i.size // width))

    def _group_reverse(self, i, y, x, k, width):
        self.stir(y, i, x[i].reshape(-1, width)[:, ::-1].ravel(), k)

    def _group_sum(self, i, y, x, k, tile, width):
        self.stir(y, i[: i.size // width], x[i].reshape(-1, width).sum(1, "u4"), k)

    def _rows(self, column, row, y, x, k, width, height):
        self._by_helpers((row * width + column)[(column < width) & (row < height)], y, x, k)

    def _columns(self, column, row, y, x, k, width, height):
        self._rows(row, column, y, x, k, height, width)

    def _transpose(self, column, row, y, x, k, width, height):
        inside = (column < width) & (row < height)
        self.stir(y, (row * width + column)[inside], x[(column * height + row)[inside]], k)

    def _overhang(self, column, row, y, x, k, width, height):
        i = (row * width + column)[(column >= width) & (column < 2 * width)]
        self.stir(y, i - width, x[i], k)

    def _multiply(self, i, y, x):
        y[i] *= x[i]

    def _add_and_wrap(self, i, y, a):
        total = y[i] + np.float32(a)
        y[i] = total - np.floor(total) + 1

    def _as_unit_float(self, i, y, x):
        y[i] = 0x3F800000 | (y[i] + x[i]) >> 9

    def _count_down(self, i, flag):
        flag -= 1

    def _decide(self, i, flag, x):
        flag[0] = x[0] % 4


NAMES = {"sl": sl, "dev": dev, "lib": Tempting(), "rival": Rival(), "foreign_copy": foreign_copy}
