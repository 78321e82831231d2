"""What all reports share: text for a terminal, figures and output files."""
