"""What a WAD's own ACS and DECORATE add to the base: learned, small, and of one scenario."""
