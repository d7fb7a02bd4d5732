"""Back ends translate finished work for a driver. Only they import `pyopencl` or `cuda`."""
