"""hack/chaos.

world     the pools and the processes
traffic   the clients
mayhem    the faults
history   what happened, as plain data
checks    the guarantees, as pure functions of the history
"""
