"""The ways of exchanging: conserving and latest-wins, each with or without lockstep."""
