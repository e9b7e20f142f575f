"""The parts of `alvinn.py`: its network, a camera, simulated roads, real frames, and pictures."""
