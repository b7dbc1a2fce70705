"""An explicit-state model checker that mirrors ``FGP.tla`` and calls ``madlinq.fgp``."""
