"""The on-disk format: record types, their encodings, and every name that is stored in an index.

`schema` maps the stored names to Python attributes, and `legacy` has the layout of format version
1, which `format1` reads for migration. docs/format.md is the specification.
"""
