"""What is kept in the store besides features, its upkeep, and safe writing of local files."""
