"""Threads, forks, signals, and other libraries' global settings."""
