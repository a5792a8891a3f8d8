"""What an answer rested on: as numbers, as pictures, and scored against controls."""
