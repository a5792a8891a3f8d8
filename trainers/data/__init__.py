"""Data sets, their decoded cache, episodes and views. Only `views` and `loader` import torch."""
