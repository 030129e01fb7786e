"""What the operations that sample between pixels share."""

from cases import Tolerance

# A sample's position is an f32 near 8, so its fraction is known to 2^-21 only.
SAMPLED = Tolerance(of_largest=1.5e-6)
# `Operation.outermost` for a PyTorch kernel that wants each channel of an image in one piece.
PLANES = (0, -1)
