"""A field, a flight over it, its camera and its droplets."""
