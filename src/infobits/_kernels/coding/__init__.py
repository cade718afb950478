"""Kernels for Huffman and ANS codes."""
