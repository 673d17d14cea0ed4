"""What a flow is: its columns, its label, and its encoding as numbers."""
