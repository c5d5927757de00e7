"""Decoding, listing clips and preparing data sets."""
