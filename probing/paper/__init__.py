"""`analyze.py figures`: the figures and tables of the papers, made for one of the user's runs.

`measure/` runs the models and keeps what it finds. `items/` has a function for each figure or
table, which turns that into rows of values, a drawing of those rows, and a finding.
"""
