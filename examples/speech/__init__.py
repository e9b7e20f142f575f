"""The parts of `nettalk.py`: its network, the two dictionaries that it can learn from, and its picture."""
