"""`syntax` trees in, CUDA C++ out."""
