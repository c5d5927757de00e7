"""All that touches MMEngine's Runner."""
