"""Tasks that each test one ability, after bsuite."""
