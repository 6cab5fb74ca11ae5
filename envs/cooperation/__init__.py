"""Grid worlds for teams, equal to lbforaging and rware."""
