"""Sparse autoencoders and transcoders: training them a batch at a time, and using ours or other programs'.

sae = manylane.sae.load(folder)
rows_again = sae.decode(sae.encode(rows))
"""

from ._dictionary import Dictionary, Evaluation, Features, load
from ._encoding import Encoding
from ._trainer import Trainer

__all__ = ["Dictionary", "Encoding", "Evaluation", "Features", "Trainer", "load"]
