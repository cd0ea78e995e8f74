"""Processes, network namespaces and link pairs, for the system tests and the benchmark."""
