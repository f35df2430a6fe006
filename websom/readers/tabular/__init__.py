"""Conversion of rows to Documents, shared by all formats that hold one document per row.

The first rows of a table are a sample, from which `columns` infers the id, title and text columns
and `values` infers the types of the others. `rows` then converts each row, with an id from
`row_ids`. `tables` feeds it grids of cells (CSV, workbooks), and `record_converter` adapts it to
self-describing records (JSON, Parquet, and the dicts and data frames of `objects`).
"""
