"""The errors that Seamline raises. Each also derives from the built-in a user would catch."""


class Error(Exception):
    """Base of every error that Seamline raises."""


class NoDeviceError(Error, RuntimeError, LookupError):
    """No usable device matches the request."""


class CompileError(Error, RuntimeError, ValueError):
    """Kernel source or a kernel file could not be built or opened."""


class ArgumentError(Error, TypeError, ValueError):
    """An argument is of the wrong type, size or value. Nothing was queued."""


class ArgumentIndexError(ArgumentError, IndexError):
    """An index lies outside its buffer."""


class CaptureError(Error, RuntimeError):
    """A function does something that a replay could not repeat."""


class DeviceError(Error, RuntimeError):
    """The driver reported a failure."""


class OutOfMemory(DeviceError, MemoryError):
    """The device has no room for an allocation."""


class Timeout(Error, TimeoutError):
    """A wait ran past its time limit. The work itself goes on."""


class CollectiveError(Error, RuntimeError):
    """A collective operation failed, or its ranks disagree."""


class CheckError(Error, RuntimeError):
    """A run-time check found a mistake in the program."""
