"""Front ends: each builds the `array` dialect from a source language."""
