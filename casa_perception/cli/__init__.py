"""The `casa` command, a file per verb."""
