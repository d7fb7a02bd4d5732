"""What the suites share."""

from dataclasses import dataclass

from seamline.cli.bench.timing import medians

__all__ = ["Row", "medians", "microseconds", "native_opencl"]


@dataclass
class Row:
    name: str
    device: str
    value: float
    unit: str
    target: str  # such as ">= 5"
    detail: str = ""

    @property
    def met(self):
        relation, bound = self.target.split()
        return self.value >= float(bound) if relation == ">=" else self.value <= float(bound)


def microseconds(times, per=1):
    return ", ".join(f"{name} {seconds / per * 1e6:.1f} us" for name, seconds in times.items())


def native_opencl(dev):
    """A context and queue of PyOpenCL's own, on the same device."""
    import pyopencl as cl

    context = cl.Context([dev._engine.backend.device])
    return context, cl.CommandQueue(context)
