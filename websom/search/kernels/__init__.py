"""The Numba kernels of a search. They see only arrays, through `SegmentView`."""
