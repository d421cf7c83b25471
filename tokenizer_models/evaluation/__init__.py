"""The workbench: bake-offs, size sweeps, evaluation, audits and plots."""
