"""CSV files that give photos their classes."""
