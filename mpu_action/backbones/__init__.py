"""The backbone interface and the backbones. Making one imports no torch; starting it does."""
