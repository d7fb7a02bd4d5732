"""OpenCL C text in, `syntax` trees out. The only code that talks to clang."""
