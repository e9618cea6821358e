"""The tables of a policy file, one module each."""
