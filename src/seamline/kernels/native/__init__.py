"""What can be learnt about CUDA C++ and its kernels without importing CUDA."""
