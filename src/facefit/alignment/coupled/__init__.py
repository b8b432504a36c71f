"""Gou and Ji's coupled cascade regression, with linear and with deep regressors."""
