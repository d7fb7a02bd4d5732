"""Devices, buffers, kernels and eager commands."""
