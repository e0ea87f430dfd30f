"""The command ``tardis-resilient``: see what the adapters see"""
