"""The motion backbone: an image network pooled over what moves, and the descriptor made from that."""
