from dpfast._core.split_merge import Proposer
from dpfast._core.state import Move

class Search(Move):
    def __init__(self, proposer: Proposer) -> None: ...
