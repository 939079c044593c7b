"""Showing: the command line, figures, and the page.

Private. The supported interfaces are the `quantscope` command, the page's links and the top level of `inspector`.
"""
