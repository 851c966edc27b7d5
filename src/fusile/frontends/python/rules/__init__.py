"""Library functions whose rules build IR directly."""
