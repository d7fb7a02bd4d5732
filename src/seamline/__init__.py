"""Record a Python function of small GPU kernels once; replay it on CUDA or OpenCL."""
