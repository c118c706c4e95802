"""Finding values in a stranger's text, with one finder for each type of parameter.

A finder yields every value that the text could mean, and never picks between them. It runs in the supervisor's loop,
so it reads a limited length of text and a limited number of matches, in linear time.
"""
