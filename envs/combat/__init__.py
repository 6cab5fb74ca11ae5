"""Teams of unlike units."""
