"""Decoding: files and arrays in, frames out."""
