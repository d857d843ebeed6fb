"""A cycle's stages, their records, and the checks and estimates that come before them."""
