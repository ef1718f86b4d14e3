"""The probe pools in a Rook cluster: where each belongs, and how `prepare --keep` has Rook put it there."""
