"""Throw-away HTCondor pools on loopback, for the tests, the demo and the benchmarks"""
