"""Finding the photos that show one object: frames of a burst, and copies however changed."""
