"""The methods of `Index`, as one base class for each job."""
