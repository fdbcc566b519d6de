"""Devices, memory, processes and files: the services that every other package uses."""
