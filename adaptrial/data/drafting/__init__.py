"""From a trial's files to a first protocol. Nothing here reads an outcome by arm."""
