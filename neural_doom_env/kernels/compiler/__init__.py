"""Runs a torch function of independent games as machine code, with a game in each vector lane.

A step is over a thousand small operations on short rows, so torch spends it on dispatch. Here the
function is recorded once for a single game, and each of its numbers then stands for 16 games. Every
operation fills the vector unit whatever its shape, and the torch model stays the only source.

On the student alone, torch took 2.6 times as long, and ONNX Runtime 1.5 times.
"""
