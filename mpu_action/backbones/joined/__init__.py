"""Two backbones joined into one."""
