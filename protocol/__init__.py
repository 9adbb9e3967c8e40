"""Messages, their codec, keys, ZeroMQ links and link faults."""
