"""Host context: what a flow's two hosts were doing in the minutes before it ended."""
