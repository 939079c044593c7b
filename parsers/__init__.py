"""Reading: byte sources, one package per format, and the catalogue that they all return.

Private. The supported interface is the top level of `inspector`.
"""
