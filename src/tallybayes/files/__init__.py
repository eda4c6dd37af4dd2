"""Parsing users' files into Arrow arrays, and writing results. What a cell means is decided in `data`.

inputs      a path or a pipe -> UTF-8 blocks
formats     which reader a file needs; each format has a module of its own
margins     what CSV and workbooks share, with `header` and `repeated_headers`: which rows are data
request     what is asked of any rows
reader      what every reader gives: named columns of raw cells, in blocks
writing     results as CSV, JSON Lines or Parquet

Nothing is imported here: reading needs PyArrow, whose import would double the time of one prediction.
"""
