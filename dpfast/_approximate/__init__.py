"""Inference other than sampling: the variational fit, the evidence and expectation propagation."""
