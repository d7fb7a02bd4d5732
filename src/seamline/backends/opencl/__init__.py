"""The OpenCL back end, on PyOpenCL."""
