"""Checks a host seam or an external call, in the one run that it gets."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from seamline.checking import mistakes
from seamline.checking.ledger import Ledger
from seamline.checking.markers import Markers
from seamline.checking.mistakes import Argument, Site
from seamline.checking.stage import Stage
from seamline.checking.watched import Watched
from seamline.errors import CheckError, Error
from seamline.kernels.signature import Access
from seamline.plan.views import Array
from seamline.runtime.context import run_seam
from seamline.runtime.device import Device
from seamline.runtime.seams import buffers_in, with_arrays
from seamline.runtime.work import deliver


def _arguments(function: Callable[..., Any], args: Sequence[Any], skip: int) -> Iterator[Argument]:
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        parameters = []
    names = [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD][skip:]
    for position, value in enumerate(args):
        name = f"argument {repr(names[position]) if position < len(names) else position + 1}"
        given = buffers_in(value)
        for index, each in enumerate(given, 1):
            title = name if len(given) == 1 else f"buffer {index} of {name}"
            yield Argument(title, each.buffer, each.access)


class Seam:
    """`named_by` gives the parameters' names, where `function` only wraps it."""

    def __init__(
        self,
        site: Site,
        ledger: Ledger,
        function: Callable[..., Any],
        args: Sequence[Any],
        is_external: bool,
        named_by: Callable[..., Any] | None = None,
    ) -> None:
        self._function = function
        self._args = tuple(args)
        self._ledger = ledger
        arguments = list(_arguments(named_by or function, args, skip=is_external))
        self._stage = stage = Stage(site, arguments, ledger)
        for argument, span in stage.spans.items():
            is_void = argument.buffer.nbytes and stage.unwritten[span].all()
            if is_void and argument.access is Access.READ and not stage.writable[span].any():
                raise stage.blame_for_reading(argument)
        self._markers = {each: Markers(each.buffer.dtype) for each in arguments}
        self._blank = stage.unwritten | stage.discarded
        poison = stage.painted(lambda each: self._markers[each].pattern)
        self._before = stage.with_poison(poison, self._blank | ~stage.known)
        self._seen: CheckError | None = None  # kept, in case the function swallows it

    def run_on_host(self) -> None:
        stage, image = self._stage, self._before.copy()
        arrays = []
        for argument in stage.arguments:
            buffer = argument.buffer
            array: Array = np.ndarray(
                buffer.shape, buffer.dtype, image, stage.spans[argument].start
            )
            array.flags.writeable = argument.access.writes
            if self._blank.any():
                array = Watched.of(array, partial(self._note_reading, argument, image))
            arrays.append(array)
        try:
            self._call(arrays)
        except ValueError as refusal:
            readonly = [each for each in stage.arguments if not each.access.writes]
            if readonly and "read-only" in str(refusal) and not isinstance(refusal, Error):
                raise mistakes.refused_readonly(stage.site, readonly, refusal) from refusal
            raise
        self._judge_and_commit(image)

    def run_on(self, device: Device) -> None:
        stage, engine = self._stage, device._engine
        # A library may hold such memory under a name of its own, so it gets the real thing.
        shared = [each for each in stage.arguments if not self._ledger.is_private(each.buffer)]
        stage.upload(self._before)
        for argument in shared:
            if stage.discarded[stage.spans[argument]].any():
                stage.send(argument, self._before)
        engine.join()
        buffers = [
            each.buffer if each in shared else stage.stand_in(each) for each in stage.arguments
        ]
        with engine.main.foreign() as queue:
            natives = [
                engine.main.native(each._address("external"), each.shape, each.dtype, None)
                for each in buffers
            ]
            self._call(natives, queue)
        image = stage.download()
        for argument in shared:
            stage.receive(argument, image)
        self._judge_and_commit(image)

    def _call(self, arrays: list[Any], *queue: Any) -> None:
        deliver()
        run_seam(self._stage.site.label, self._function, *queue, *with_arrays(self._args, arrays))

    def _still_blank(self, argument: Argument, image: Array) -> Array:
        span = self._stage.spans[argument]
        intact: Array = self._markers[argument].intact(self._before[span], image[span])
        return intact & self._blank[span]

    def _note_reading(self, argument: Argument, image: Array, part: Array, index: Any) -> None:
        if not np.may_share_memory(part, image):  # a copy, which has kept the listener
            return
        offset = part.ctypes.data - image.ctypes.data

        def picked(flags: Array) -> Array:
            """What lies at the first byte of each element that is read."""
            return np.asarray(
                np.ndarray(part.shape, flags.dtype, flags, offset, part.strides)[index]
            )

        if not (picked(self._blank) & (picked(image) == picked(self._before))).any():
            return
        blank = self._stage.nothing()
        blank[self._stage.spans[argument]] = self._still_blank(argument, image)
        if picked(blank).any():
            self._seen = self._stage.blame_for_reading(argument)
            raise self._seen

    def _judge_and_commit(self, image: Array) -> None:
        stage, changed = self._stage, image != self._before
        if self._seen:
            raise self._seen
        stage.forbid_stray_writes(changed)
        written = stage.written_by(changed)
        suspects = [each for each in stage.arguments if self._blank[stage.spans[each]].any()]
        for argument in stage.arguments if suspects else ():
            span, dtype = stage.spans[argument], argument.buffer.dtype
            if argument.access.writes:
                for suspect in suspects:
                    if self._markers[suspect].show_in(image[span], written[span], dtype):
                        raise stage.blame_for_reading(suspect)
                # Where a marker may have survived by chance, it has the benefit of the doubt.
                written[span] |= self._blank[span] & ~self._still_blank(argument, image)
        stage.require_overwritten(written)
        stage.commit(image, written)
