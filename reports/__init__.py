"""What people look at: the page that dashboard and report share, pictures and result files."""
