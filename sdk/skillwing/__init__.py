"""An agent on the Antigravity harness that finds and loads skills."""
