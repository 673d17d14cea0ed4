"""What an artifact holds, summarised once and rendered in each format."""
