import programs
from hypothesis import given, settings
from hypothesis import strategies as st


@settings(max_examples=150)
@given(
    programs.programs(), st.lists(programs.calls, min_size=1, max_size=6), st.sampled_from([1, 3])
)
def test_graphs_leave_the_bytes_that_numpy_does(dev, lib, program, schedule, in_flight):
    programs.check(dev, lib, program, schedule, in_flight=in_flight, fuse=False)


@settings(max_examples=150)
@given(
    programs.programs_with_seams(),
    st.lists(programs.calls, min_size=1, max_size=4),
    st.sampled_from([1, 3]),
    st.sampled_from(["arena", "driver"]),
)
def test_so_do_seams_loops_and_branches(dev, lib, program, schedule, in_flight, memory):
    programs.check(dev, lib, program, schedule, in_flight=in_flight, memory=memory, fuse=False)
