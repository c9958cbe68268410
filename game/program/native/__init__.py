"""The back end that runs a graph as machine code, which LLVM compiles in memory.

- `backend` turns a graph into a list of instructions, each a kernel with its arguments.
- `kernels` and `tree_kernels` have the kernels. They are the same for all models, and each is compiled when a
  process first needs it, in a few milliseconds. Nothing is cached on disk.
- `language` is the thin layer over llvmlite that the kernels are written in, and `compiler` runs LLVM.
"""
