"""DeepLIFT, integrated gradients and Grad-CAM, behind the one interface in `backend`.

`graph` serves tables and tensors, and `autograd` text and images; docs/architecture.md says why
there are two. Both follow `rules`.
"""
