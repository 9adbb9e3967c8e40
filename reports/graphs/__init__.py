"""What `grassroots graph` reads, writes and draws."""
