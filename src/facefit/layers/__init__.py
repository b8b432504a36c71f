"""The few network layers that every model runs on."""
