"""What a ledger exports, and how that is analyzed as the ledger is."""
