"""The base's networks on a CPU, each as one kernel. torch's modules train them, and run on a GPU.

They are so small that torch spends most of a step between its operations, and holds Python's lock
meanwhile. A row's result here does not depend on its batch.
"""
