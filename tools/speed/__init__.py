"""Time and memory across the board, as Markdown tables. Run it on a quiet Linux machine.

python -m tools.speed [SCENES...] [--released CHECKOUT] [--only headline cores ...] [--quick] [--hour]

The headline and `cores` use SCENES, or else simulate some. The other sections always make their own audio.
"""
