"""The .fir grammar, installed as `fusec.grammar`."""
