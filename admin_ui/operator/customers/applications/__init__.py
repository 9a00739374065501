"""Applications, with their CMPP and HTTP interfaces."""
