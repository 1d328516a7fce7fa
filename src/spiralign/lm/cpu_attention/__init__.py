"""Attention over a trie in bfloat16 on a CPU, by a Numba kernel that PyTorch takes as one operator.

The kernel reads each block's keys from where they are, skips their padding, and keeps the scores in a core's
cache and in float32. `torch_operator` calls `kernel`, which is made of `products` and `softmax`.
"""
