"""The fusion IR: types, axes and their transforms, tensors, ops and the verifier."""
