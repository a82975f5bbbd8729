"""The Neuromorphic Intermediate Representation, in and out."""
