"""Labelling a pile of photos in the browser, with a model that follows each label."""
