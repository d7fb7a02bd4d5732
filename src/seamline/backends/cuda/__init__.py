"""The CUDA back end, on cuda-bindings and NVRTC."""
