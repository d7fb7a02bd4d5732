"""Views that OpenCL sees as sub-buffers. PoCL 7 aborts if one of its threads destroys one."""

STEP = 4096  # bytes, a multiple of any device's alignment


def test_a_queued_command_never_holds_the_last_reference(opencl):
    data = opencl.empty(2 * STEP, "u1")[STEP:].native().base_data
    assert data.offset == STEP and data.reference_count == 2


def test_those_that_nothing_uses_do_not_pile_up(opencl):
    buffer = opencl.empty((50, STEP), "u1")
    parent, held = buffer.native().base_data, buffer[1].native()
    for row in range(2, 50):
        buffer[row].native()
    assert {offset for offset, _ in parent._seamline_sub_buffers} == {STEP, 49 * STEP}
    assert held.base_data.reference_count == 2
