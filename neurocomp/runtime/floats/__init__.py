"""The float reference in machine code, traced from the definitions of the models."""
