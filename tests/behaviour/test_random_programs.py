import os

import programs
from hypothesis import Phase, given, settings
from hypothesis import strategies as st


@settings(max_examples=150)
@given(
    programs.programs(), st.lists(programs.calls, min_size=1, max_size=6), st.sampled_from([1, 3])
)
def test_graphs_leave_the_bytes_that_numpy_does(dev, lib, program, schedule, in_flight):
    programs.check(dev, lib, program, schedule, in_flight=in_flight, fuse=False)


@settings(max_examples=80)
@given(
    programs.programs_with_seams(),
    st.lists(programs.calls, min_size=1, max_size=4),
    st.sampled_from([1, 3]),
    st.sampled_from(["arena", "driver"]),
)
def test_so_do_seams_loops_and_branches(dev, lib, program, schedule, in_flight, memory):
    programs.check(dev, lib, program, schedule, in_flight=in_flight, memory=memory, fuse=False)


# Each example costs several runs of the driver's compiler.
@settings(max_examples=int(os.environ.get("FUSION_PROGRAMS", "6")), phases=[Phase.generate])
@given(
    programs.programs_with_seams(),
    st.lists(programs.calls, min_size=1, max_size=2),
    st.sampled_from(["arena", "driver"]),
)
def test_so_does_fusion_among_seams(dev, lib, program, schedule, memory):
    programs.check(dev, lib, program, schedule, memory=memory)
