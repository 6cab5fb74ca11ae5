"""Compiles a stack of dense layers, forward and backward, into kernels for the CPU.

`stack`       what is computed, in plain JAX
`primitives`  how JAX differentiates and maps it, and when a kernel stands in
`xla_cpu`     its products, where XLA runs it on a CPU
`emitter`     the kernels' loops over shares, tiles and layers
`tiles`       their copies and matrix products
`rows`        their activations and layer normalisation
"""
