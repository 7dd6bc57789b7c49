"""The likelihood of many transitions, at a cost free of their number."""
