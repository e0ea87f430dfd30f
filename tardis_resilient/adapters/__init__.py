"""TARDIS's two interfaces."""
