"""Messages, parameters, threads, batches and numerics that every layer shares."""
