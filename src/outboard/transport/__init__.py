"""Everything that carries messages between processes and machines."""
