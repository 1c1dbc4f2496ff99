"""Messages, framing and codecs. No sockets, threads or clocks."""
