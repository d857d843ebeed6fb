"""What `report`, `cycle` and `gate` do. The command line and the names that `burnish` exports both call it."""
