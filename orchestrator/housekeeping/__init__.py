"""Looking after a store: what its sweeps are doing, and what its trials take up."""
