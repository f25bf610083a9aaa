"""Maps as records, from Doom's binary format or from UDMF. Nothing here needs the engine."""
