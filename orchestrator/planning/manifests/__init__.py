"""From a resolved grid and its data to the manifest that a table is built from."""
