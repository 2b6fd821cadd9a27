"""Commands to a run from the console or over OSC, and its meters going out."""
