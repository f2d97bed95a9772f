"""Who is analyzed, and what else befell them: analysis sets, the flow, and adverse events."""
